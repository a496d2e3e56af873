//! The answers that tell one machine from another of the same model. A snapshot leaves them out.

use crate::api::constants::*;
use std::collections::BTreeMap;

// The registry lacks NVIDIA's.
const PCI_BUS_ID_NV: u32 = 0x4008;
const PCI_SLOT_ID_NV: u32 = 0x4009;
const PCI_DOMAIN_ID_NV: u32 = 0x400a;

pub const ALL: [u32; 9] = [
    CL_DEVICE_UUID,
    CL_DRIVER_UUID,
    CL_DEVICE_LUID,
    CL_DEVICE_PCI_BUS_INFO_KHR,
    CL_DEVICE_TOPOLOGY_AMD,
    PCI_BUS_ID_NV,
    PCI_SLOT_ID_NV,
    PCI_DOMAIN_ID_NV,
    // It gives away when the machine was started.
    CL_DEVICE_PROFILING_TIMER_OFFSET_AMD,
];

/// Made-up answers for the `number`th simulated device, to those of the queries that its `extensions` promise.
/// Programs such as hashcat pass over a device that fails one, and take two at one address for the same.
pub fn stand_ins(extensions: &[u8], number: u32) -> BTreeMap<u32, Vec<u8>> {
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>();
    let (domain, bus) = (number >> 8, number & 0xff);
    let answers = |extension: &[u8]| match extension {
        b"cl_khr_pci_bus_info" => vec![(CL_DEVICE_PCI_BUS_INFO_KHR, words(&[domain, bus, 0, 0]))],
        b"cl_nv_device_attribute_query" => vec![
            (PCI_DOMAIN_ID_NV, words(&[domain])),
            (PCI_BUS_ID_NV, words(&[bus])),
            (PCI_SLOT_ID_NV, words(&[0])),
        ],
        b"cl_amd_device_attribute_query" => vec![
            // The type, which is PCIe, 17 unused bytes, and the bus, device and function.
            (CL_DEVICE_TOPOLOGY_AMD, [&words(&[1])[..], &[0; 17], &[bus as u8, 0, 0]].concat()),
            (CL_DEVICE_PROFILING_TIMER_OFFSET_AMD, vec![0; 8]),
        ],
        _ => Vec::new(),
    };
    let mut all = BTreeMap::new();
    extensions.split(|byte| matches!(byte, b' ' | 0)).for_each(|extension| all.extend(answers(extension)));
    all
}
