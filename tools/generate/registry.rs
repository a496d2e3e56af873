//! Reads `cl.xml`, and maps its C types to `api::Type`.

use crate::Result;
use roxmltree::Node;
use std::collections::{BTreeSet, HashMap};

pub struct Registry<'a> {
    pub root: Node<'a, 'a>,
    typedefs: HashMap<&'a str, String>,
    /// The blocks of flags and small enums that some type has referred to.
    pub groups: BTreeSet<String>,
}

pub fn children<'a>(node: Node<'a, 'a>, tag: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(move |child| child.has_tag_name(tag))
}

pub fn name<'a>(node: Node<'a, 'a>) -> &'a str {
    node.attribute("name").or_else(|| children(node, "name").next()?.text()).unwrap_or_default()
}

/// The C type in a declaration, less `const` and blanks, with `*` for each pointer or array.
pub fn c_type(declaration: Node) -> String {
    let parts = declaration.descendants().filter(|node| node.is_text());
    let parts = parts.filter(|node| !node.parent().is_some_and(|parent| parent.has_tag_name("name")));
    let text: String = parts.filter_map(|node| node.text()).collect();
    if text.contains("CL_CALLBACK") {
        return "void*".into();
    }
    let text = text.replace("const", "").replace("typedef", "").replace("[]", "*");
    text.chars().filter(|c| !c.is_whitespace() && *c != ';').collect()
}

/// `cl_mem_flags` becomes `MemFlags`.
pub fn camel_case(c_name: &str) -> String {
    let words = c_name.trim_start_matches("cl_").split('_');
    words.map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

fn fixed_type(c_type: &str) -> Option<&'static str> {
    Some(match c_type {
        "cl_platform_id" => "Handle(Platform)",
        "cl_device_id" => "Handle(Device)",
        "cl_context" => "Handle(Context)",
        "cl_command_queue" => "Handle(Queue)",
        "cl_mem" => "Handle(Mem)",
        "cl_sampler" => "Handle(Sampler)",
        "cl_program" => "Handle(Program)",
        "cl_kernel" => "Handle(Kernel)",
        "cl_event" => "Handle(Event)",
        "cl_semaphore_khr" => "Handle(Semaphore)",
        "cl_command_buffer_khr" => "Handle(CommandBuffer)",
        "cl_mutable_command_khr" => "Handle(Command)",
        "cl_accelerator_intel" => "Handle(Accelerator)",
        "cl_image_format" => "Struct(ImageFormat)",
        "cl_image_desc" => "Struct(ImageDesc)",
        "cl_name_version" => "Struct(NameVersion)",
        "cl_device_pci_bus_info_khr" => "Struct(PciBusInfo)",
        "cl_queue_family_properties_intel" => "Struct(QueueFamily)",
        "cl_device_integer_dot_product_acceleration_properties" => "Struct(DotProduct)",
        "cl_uchar" => "Byte",
        "cl_int" | "int" => "Int",
        "cl_uint" | "unsignedint" | "UINT" | "cl_sync_point_khr" => "Uint",
        "size_t" | "intptr_t" => "Size",
        "cl_ulong" => "Ulong",
        "cl_float" => "Float",
        "cl_bool" => "Bool",
        "cl_version" => "Version",
        "clCommandExecutionStatus" => "Execution",
        "cl_device_partition_property" => "WordConstant",
        "char*" => "String",
        "void*" | "cl_GLsync" => "Pointer",
        _ => return None,
    })
}

impl<'a> Registry<'a> {
    pub fn new(root: Node<'a, 'a>) -> Self {
        let types = children(root, "types").flat_map(|types| children(types, "type"));
        let typedefs = types.map(|node| (name(node), c_type(node))).collect();
        Self { root, typedefs, groups: BTreeSet::new() }
    }

    pub fn block(&self, wanted: &str) -> Option<Node<'a, 'a>> {
        children(self.root, "enums").find(|block| name(*block) == wanted)
    }

    /// The end of a chain of typedefs: `cl_ulong` for all that is 64 bits wide on any machine.
    pub fn base<'b>(&'b self, mut c_type: &'b str) -> &'b str {
        while let Some(next) =
            self.typedefs.get(c_type).filter(|_| c_type.starts_with("cl_") && c_type != "cl_ulong")
        {
            c_type = next;
        }
        c_type
    }

    /// The `api::Type` expression for a C type.
    pub fn api_type(&mut self, c_type: &str) -> Result<String> {
        if let Some(fixed) = fixed_type(c_type) {
            return Ok(fixed.into());
        }
        let group = match c_type {
            "cl_svm_mem_flags" | "cl_svm_mem_flags_arm" => "cl_mem_flags",
            "cl_mem_migration_flags_ext" => "cl_mem_migration_flags",
            other => other,
        };
        // The blocks named after the two info types are ranges of numbers, not groups.
        if self.block(group).is_some() && !group.ends_with("_info") {
            self.groups.insert(group.into());
            let wrapper = if self.base(c_type) == "cl_ulong" { "Flags" } else { "Enum" };
            return Ok(format!("{wrapper}({})", camel_case(group)));
        }
        match self.typedefs.get(c_type).cloned() {
            Some(base) if base == "cl_uint" => Ok("Constant".into()),
            Some(base) => self.api_type(&base),
            None => Err(format!("no api::Type for {c_type}").into()),
        }
    }

    /// The type of one word in a property list.
    pub fn list_word(&self, c_type: &str) -> &'static str {
        if self.base(c_type) == "intptr_t" { "Size" } else { "Ulong" }
    }
}
