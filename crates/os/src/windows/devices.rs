//! Asks the configuration manager for the display devices, and reads their drivers' keys (HKR).

use super::registry::{Key, LONGEST, System};
use super::{from_wide, wide};
use crate::registered::Device;
use std::ptr::null_mut;
use windows_sys::Win32::Devices::DeviceAndDriverInstallation::*;
use windows_sys::Win32::System::Registry::{HKEY, KEY_QUERY_VALUE};

const DISPLAY: &str = "{4d36e968-e325-11ce-bfc1-08002be10318}";
const SOFTWARE_COMPONENT: &str = "{5c4c3332-344d-483c-8739-259e934c9cc8}";

type Node = u32;
type Step = unsafe extern "system" fn(&mut Node, Node, u32) -> CONFIGRET;

struct Manager(System);

impl Manager {
    fn displays(&self) -> Option<Vec<Node>> {
        type List = unsafe extern "system" fn(*const u16, *mut u16, u32, u32) -> CONFIGRET;
        type Locate = unsafe extern "system" fn(&mut Node, *const u16, u32) -> CONFIGRET;
        let (mut names, flags) = (vec![0; LONGEST], CM_GETIDLIST_FILTER_CLASS | CM_GETIDLIST_FILTER_PRESENT);
        // SAFETY: the functions have these types, the list has that room, and each name in it ends in a NUL.
        unsafe {
            let (list, locate) = (
                self.0.function::<List>("CM_Get_Device_ID_ListW")?,
                self.0.function::<Locate>("CM_Locate_DevNodeW")?,
            );
            (list(wide(DISPLAY).as_ptr(), names.as_mut_ptr(), LONGEST as u32 - 1, flags) == CR_SUCCESS)
                .then_some(())?;
            let node = |name: &[u16]| {
                let mut node = 0;
                (locate(&mut node, name.as_ptr(), 0) == CR_SUCCESS).then_some(node)
            };
            Some(
                names.split(|unit| *unit == 0).take_while(|name| !name.is_empty()).filter_map(node).collect(),
            )
        }
    }

    /// The first child or the next sibling.
    fn step(&self, function: &str, from: Node) -> Option<Node> {
        let mut node = 0;
        // SAFETY: both functions have this type.
        (unsafe { self.0.function::<Step>(function)?(&mut node, from, 0) } == CR_SUCCESS).then_some(node)
    }

    fn is_software_component(&self, node: Node) -> bool {
        type Property = unsafe extern "system" fn(Node, u32, *mut u32, *mut u16, &mut u32, u32) -> CONFIGRET;
        let mut class = [0; 64];
        let mut size = size_of_val(&class) as u32;
        // SAFETY: the function has this type, and the buffer has that size.
        let status = unsafe {
            let get = self.0.function::<Property>("CM_Get_DevNode_Registry_PropertyW");
            get.map(|get| get(node, CM_DRP_CLASSGUID, null_mut(), class.as_mut_ptr(), &mut size, 0))
        };
        status == Some(CR_SUCCESS) && from_wide(&class).eq_ignore_ascii_case(SOFTWARE_COMPONENT)
    }

    /// It has no components yet.
    fn device(&self, node: Node, name: &[u16]) -> Option<Device> {
        type Status = unsafe extern "system" fn(&mut u32, &mut u32, Node, u32) -> CONFIGRET;
        type Open = unsafe extern "system" fn(Node, u32, u32, u32, &mut HKEY, u32) -> CONFIGRET;
        let (mut status, mut problem, mut key) = (0, 0, null_mut());
        // SAFETY: the functions have these types.
        let has_key = unsafe {
            (self.0.function::<Status>("CM_Get_DevNode_Status")?(&mut status, &mut problem, node, 0)
                == CR_SUCCESS)
                .then_some(())?;
            let open = self.0.function::<Open>("CM_Open_DevNode_Key")?;
            open(node, KEY_QUERY_VALUE, 0, RegDisposition_OpenExisting, &mut key, CM_REGISTRY_SOFTWARE)
                == CR_SUCCESS
        };
        Some(Device {
            library: has_key.then(|| Key(key).text(name)).flatten(),
            needs_restart: status & DN_NEED_RESTART != 0
                || (status & DN_HAS_PROBLEM != 0 && problem == CM_PROB_NEED_RESTART),
            components: Vec::new(),
        })
    }
}

/// The display devices that are present, each with its value of this name.
pub fn displays(name: &[u16]) -> Option<Vec<Device>> {
    let manager = Manager(System::open("cfgmgr32.dll")?);
    let describe = |node| {
        let children = std::iter::successors(manager.step("CM_Get_Child", node), |child| {
            manager.step("CM_Get_Sibling", *child)
        });
        let components = children.filter(|child| manager.is_software_component(*child));
        Some(Device {
            components: components.filter_map(|child| manager.device(child, name)).collect(),
            ..manager.device(node, name)?
        })
    };
    Some(manager.displays()?.into_iter().filter_map(describe).collect())
}
