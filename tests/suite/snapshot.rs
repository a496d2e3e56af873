//! `clmux snapshot`, and `--simulate`.

use crate::support::*;

/// The machine that `clmux run --simulate` presents, for `Machine::run`.
fn simulating(machine: &Machine, snapshot: &str) -> Machine {
    let variables =
        machine.shell(&format!("clmux run --simulate '{snapshot}' env | grep ^OCL_ICD")).ok().stdout;
    variables
        .lines()
        .filter_map(|line| line.split_once('='))
        .fold(machine.clone(), |machine, (name, value)| machine.with(name, value))
}

fn example(name: &str) -> String {
    project_file("examples/machines").join(name).display().to_string()
}

fn every_answer() {
    for platform in platforms() {
        (0x900..0x910)
            .for_each(|name| say!("{name:x} {:?}", info(Function::clGetPlatformInfo, platform, name)));
        for device in devices(platform, CL_DEVICE_TYPE_ALL).unwrap_or_default() {
            let kept = (0x1000..0x1080).filter(|name| ![CL_DEVICE_PLATFORM, CL_DEVICE_UUID].contains(name));
            kept.for_each(|name| say!("{name:x} {:?}", info(Function::clGetDeviceInfo, device, name)));
        }
    }
}

#[test]
fn a_simulation_answers_as_the_machine_did_but_has_no_uuid() {
    let machine = Machine::of(&["plain"]);
    let odd = Mock::bare()
        .platform("Odd \"one\"")
        .gpu("gpu")
        .says(CL_DEVICE_VENDOR, b"not \xff UTF-8")
        .answer(CL_DEVICE_UUID, &[0xab; 16]);
    let odd = odd
        .answer(CL_DEVICE_SINGLE_FP_CONFIG, &(1u64 << 40 | 3).to_ne_bytes())
        .answer(CL_DEVICE_ADDRESS_BITS, &[1, 2]);
    machine.driver("odd", odd.line(&format!("error {CL_DEVICE_MAX_SAMPLERS} -5")).platform("No device"));
    machine.shell("clmux snapshot > machine.json").ok();
    let snapshot = machine.read("machine.json");
    assert!(
        snapshot.contains("\"CL_FP_DENORM\"") && !snapshot.contains("UUID") && !snapshot.contains("abab"),
        "{snapshot}"
    );

    let elsewhere = Machine::of(&["real"]);
    let simulation = simulating(
        &elsewhere.with("OCL_ICD_FILENAMES", elsewhere.path("lib/libreal.so")),
        machine.path("machine.json").to_str().unwrap(),
    );
    assert_eq!(simulation.run(every_answer).ok().stdout, machine.run(every_answer).ok().stdout);
    Machine::new().shell(&format!("clmux snapshot > '{}'", elsewhere.path("empty.json").display())).ok();
    assert_eq!(simulating(&elsewhere, "empty.json").platform_names(), [""; 0]);
}

/// NVIDIA's bus, slot and domain, and the other vendors' whole addresses.
const PCI: [u32; 5] = [0x4008, 0x4009, 0x400a, CL_DEVICE_TOPOLOGY_AMD, CL_DEVICE_PCI_BUS_INFO_KHR];

#[test]
fn pci_addresses_are_left_out_and_simulated_devices_get_made_up_ones() {
    let device = |mock: Mock| {
        let extensions = "cl_khr_pci_bus_info cl_nv_device_attribute_query cl_amd_device_attribute_query";
        let secret =
            PCI.iter().chain(&[CL_DEVICE_LUID, CL_DRIVER_UUID, CL_DEVICE_PROFILING_TIMER_OFFSET_AMD]);
        secret.fold(mock.gpu("gpu").says(CL_DEVICE_EXTENSIONS, extensions), |mock, name| {
            mock.answer(*name, &[0xab; 16])
        })
    };
    let machine = Machine::one(device(device(Mock::bare().platform("a"))));
    machine.shell("clmux snapshot > machine.json").ok();
    ["abab", "PCI", "2880154539"].iter().for_each(|part| assert_lacks(&machine.read("machine.json"), part));
    let addresses = || {
        let all = devices(platforms()[0], CL_DEVICE_TYPE_ALL).unwrap();
        let [first, second] =
            [0, 1].map(|at| PCI.map(|name| info(Function::clGetDeviceInfo, all[at], name).unwrap()));
        assert!([0, 3, 4].iter().all(|at| first[*at] != second[*at]));
        say!("{:?}", first[0]);
    };
    simulating(&machine, "machine.json").run(addresses).ok();

    // The first release recorded them.
    let recorded = r#""0x4008": {"bytes": "07000000"}, "CL_DEVICE_NAME""#;
    machine.write("old.json", machine.read("machine.json").replacen("\"CL_DEVICE_NAME\"", recorded, 1));
    assert_eq!(simulating(&machine, "old.json").run(addresses).ok().stdout, "[7, 0, 0, 0]\n");
}

fn snapshot_of(devices: &str) -> String {
    let platform =
        format!(r#"{{"driver": "a", "info": {{"CL_PLATFORM_NAME": "a"}}, "devices": [{devices}]}}"#);
    format!(r#"{{"format": "clmux-snapshot", "version": 1, "platforms": [{platform}]}}"#)
}

const DEVICE: &str = r#""CL_DEVICE_TYPE":"CL_DEVICE_TYPE_GPU","CL_DEVICE_NAME":"g""#;

#[test]
fn a_large_snapshot_takes_a_few_times_its_size_to_read() {
    const SIZE: usize = 2 << 20;
    let many = |item: &str| vec![item; SIZE / (item.len() + 1)].join(",");
    let machine = Machine::new();
    machine.compile("list.c", "list", &[]);
    let shapes = [
        many(&format!("{{{DEVICE}}}")),
        format!(r#"{{{DEVICE}, "CL_DEVICE_MAX_WORK_ITEM_SIZES": [{}]}}"#, many("1")),
        format!(r#"{{{DEVICE}, "CL_DEVICE_SINGLE_FP_CONFIG": [{}]}}"#, many("1")),
    ];
    for devices in shapes {
        machine.write("large.json", snapshot_of(&devices));
        // The limit holds for the command and for the mock in the program. Four megabytes are the command's own.
        let limit = (10 * SIZE + (4 << 20)) >> 10;
        let line = format!("ulimit -d {limit}; clmux run --simulate large.json ./list");
        assert_has(&machine.shell(&line).ok().stdout, "a");
    }
}

#[test]
fn a_long_answer_arrives_whole() {
    let (machine, text) = (Machine::new(), "0123456789".repeat(1000));
    machine.write("long.json", snapshot_of(&format!(r#"{{{DEVICE}, "CL_DEVICE_VENDOR": "{text}"}}"#)));
    assert_has(&machine.shell("clmux snapshot --simulate long.json").ok().stdout, &format!("\"{text}\""));
}

#[test]
fn old_simulations_leave_the_cache_unless_they_are_in_use() {
    let machine = Machine::new();
    machine.compile("list.c", "list", &[]);
    for index in 0..12 {
        machine.write(format!("{index}.json"), snapshot_of(&format!("{{{DEVICE}}}")) + &" ".repeat(index));
    }
    let others = "for i in {1..11}; do clmux list --simulate $i.json > /dev/null; done";
    let count = || machine.shell("find cache -name '*.conf'").ok().lines().len();
    // One program closes every descriptor that it was given, and the other drops the variable for a while.
    let programs = [
        format!("for fd in {{3..200}}; do exec {{fd}}>&-; done; {others}; ./list"),
        format!(
            "exec env -u OCL_ICD_VENDORS bash -ec \"read -r OCL_ICD_VENDORS; {}; export OCL_ICD_VENDORS; ./list\" <<< $OCL_ICD_VENDORS",
            others.replace('$', "\\$")
        ),
    ];
    for program in programs {
        assert_has(
            &machine.shell(&format!("clmux run --simulate 0.json bash -ec '{program}'")).ok().stdout,
            "a",
        );
        assert_eq!(count(), 5);
    }
    machine.shell(others).ok();
    assert_eq!(count(), 4);
}

#[test]
fn contexts_and_counts_behave_and_work_fails_clearly() {
    let outcome = simulating(&Machine::new(), &example("amd-and-beignet.json"))
        .with("CLMUX_CHECK", "strict")
        .run(|| {
            assert_eq!(
                create!(clCreateContextFromType(0, CL_DEVICE_TYPE_CPU, 0, 0)),
                Err(CL_DEVICE_NOT_FOUND)
            );
            let context = create!(clCreateContextFromType(0, CL_DEVICE_TYPE_GPU, 0, 0)).unwrap();
            let devices = context_devices(context);
            assert_eq!(
                (devices.len(), number(Function::clGetDeviceInfo, devices[0], CL_DEVICE_VENDOR_ID)),
                (2, Ok(0x1002))
            );
            must!(clRetainContext(context));
            assert_eq!(number(Function::clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT), Ok(2));

            let queue = create!(clCreateCommandQueue(context, devices[0], 0)).unwrap();
            let buffer = create!(clCreateBuffer(context, 0, 8, 0)).unwrap();
            let program = create!(clCreateProgramWithSource(context, 1, &c"".as_ptr(), 0)).unwrap();
            assert_eq!(status!(clBuildProgram(program, 0, 0, 0, 0, 0)), CL_BUILD_PROGRAM_FAILURE);
            assert_eq!(create!(clCreateKernel(program, c"k")), Err(CL_INVALID_PROGRAM_EXECUTABLE));
            assert_eq!(
                status!(clEnqueueReadBuffer(queue, buffer, 1, 0, 8, &mut 0u64, 0, 0, 0)),
                CL_INVALID_OPERATION
            );
            assert_eq!(
                [
                    status!(clReleaseProgram(program)),
                    status!(clReleaseMemObject(buffer)),
                    status!(clReleaseCommandQueue(queue))
                ],
                [0; 3]
            );
            (0..2).for_each(|_| must!(clReleaseContext(context)));
        });
    assert_has(&outcome.ok().stderr, "clBuildProgram fails: this machine is a simulated snapshot");
}

/// The examples are also the record of format 1, which every later release has to open.
#[test]
fn the_examples_open() {
    let list = |name| Machine::new().shell(&format!("clmux list --simulate '{}'", example(name))).ok().stdout;
    let parts = [
        "Platform 0: AMD Accelerated",
        "Ellesmere",
        "The platform's 2.1",
        "the device's 1.2 decides",
        "Device 1:",
        "Platform 1: Intel Gen OCL Driver",
    ];
    parts.iter().for_each(|part| assert_has(&list("amd-and-beignet.json"), part));
    ["Driver nvidia", "NVIDIA H100", "Portable Computing Language"]
        .iter()
        .for_each(|part| assert_has(&list("h100-and-pocl.json"), part));
    let again = Machine::new()
        .shell(&format!("clmux snapshot --simulate '{}'", example("h100-and-pocl.json")))
        .ok()
        .stdout;
    let platforms =
        |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap()["platforms"].clone();
    assert_eq!(
        platforms(&again),
        platforms(&std::fs::read_to_string(example("h100-and-pocl.json")).unwrap())
    );
}

#[test]
fn a_damaged_or_newer_snapshot_is_refused_with_the_place_and_the_cause() {
    let (machine, good) = (Machine::new(), std::fs::read_to_string(example("amd-and-beignet.json")).unwrap());
    let cases = [
        ("\"version\": 1", "\"version\": 2", "\"version\" is 2, and this clmux reads up to 1"),
        ("clmux-snapshot", "other", "it is not a snapshot"),
        ("36,", "36", "line 22 column"),
        (
            "36",
            "-36",
            "platforms[0]: devices[0]: CL_DEVICE_MAX_COMPUTE_UNITS: -36 is not a whole number of at most 32 bits",
        ),
        ("CL_DEVICE_VENDOR_ID", "CL_DEVICE_VENDOR_IDD", "\"CL_DEVICE_VENDOR_IDD\" is not a name"),
        ("CL_DEVICE_VENDOR_ID", "CL_DEVICE_PLATFORM", "addresses"),
        ("\"CL_DEVICE_NAME\": \"Ellesmere\",", "", "devices[0]: CL_DEVICE_NAME is missing"),
        ("36,", "36, \"CL_DEVICE_MAX_COMPUTE_UNITS\": 4,", "CL_DEVICE_MAX_COMPUTE_UNITS is given twice"),
        ("\"devices\": []", "\"devices\": [], \"devices\": []", "\"devices\" is given twice"),
        ("\"beignet\"", "\"../x\"", "platforms[1]: \"driver\" must be"),
        ("\"devices\": []", "\"device\": []", "\"device\" is not one of"),
    ];
    for (from, to, cause) in cases {
        machine.write("bad.json", good.replacen(from, to, 1));
        let outcome = machine.shell("clmux run --simulate bad.json echo ran");
        assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(2), ""), "{to}");
        assert!(
            outcome.stderr.starts_with("clmux: bad.json: ") && outcome.stderr.contains(cause),
            "{}",
            outcome.stderr
        );
    }
    machine.write(
        "typed.json",
        format!(
            "\u{feff}{}",
            good.replace('\n', "\r\n").replace("CL_DEVICE_TYPE_GPU", " cl_device_type_gpu")
        ),
    );
    assert_has(&machine.shell("clmux list --simulate typed.json").ok().stdout, "Ellesmere (gpu)");
}

#[test]
#[ignore = "needs real drivers"]
fn clinfo_differs_under_a_simulation_only_where_it_builds_a_kernel() {
    let machine = four_drivers();
    machine.shell("clmux snapshot > machine.json").ok();
    let both = |args: &str| {
        ["", "--simulate machine.json"]
            .map(|flag| machine.shell(&format!("clmux run {flag} clinfo {args}")).ok().stdout)
    };
    let [real, simulated] = both("-l");
    assert!(real == simulated && real.lines().count() == 8, "{real}{simulated}");
    let [real, simulated] = both("").map(|text| {
        text.lines().filter(|line| !line.contains("multiple (kernel)")).collect::<Vec<_>>().join("\n")
    });
    assert_eq!(real, simulated);
}
