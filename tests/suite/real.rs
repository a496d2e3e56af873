//! Real drivers.

use crate::support::*;

fn named(name: &str) -> usize {
    platforms().into_iter().find(|platform| platform_name(*platform) == name).expect(name)
}

#[test]
#[ignore = "needs real drivers"]
fn a_kernel_runs_on_each_of_four_drivers_in_one_process() {
    four_drivers().run(|| assert_eq!(Session::all().iter().map(Session::compute).count(), 4)).ok();
}

#[test]
#[ignore = "needs real drivers"]
fn the_calls_that_crash_other_loaders_get_an_answer() {
    four_drivers()
        .run(|| {
            let rusticl = Session::on(named("rusticl"));
            let equally = [CL_DEVICE_PARTITION_EQUALLY as usize, 1, 0];
            assert_eq!(
                status!(clCreateSubDevices(rusticl.device, &equally, 0, 0, &mut 0u32)),
                CL_INVALID_OPERATION
            );
            for session in [rusticl, Session::on(named("Clover"))] {
                let status = status!(clGetKernelSuggestedLocalWorkSize(
                    session.queue,
                    session.kernel,
                    1,
                    0,
                    &64usize,
                    &mut 0usize
                ));
                assert_eq!(status, CL_INVALID_OPERATION);
            }
            let oclgrind = Session::on(named("Oclgrind"));
            let queue =
                create!(clCreateCommandQueueWithProperties(oclgrind.context, oclgrind.device, 0)).unwrap();
            Session { queue, ..oclgrind }.compute();
            for pair in [[rusticl.device, oclgrind.device], [oclgrind.device, rusticl.device]] {
                assert_eq!(create!(clCreateContext(0, 2, &pair, 0, 0)), Err(CL_INVALID_DEVICE));
            }
        })
        .ok();
}

#[test]
#[ignore = "needs real drivers"]
fn ocl_icd_in_a_manifest_is_skipped() {
    let machine = Machine::of(&["a"]);
    machine.manifest("system/peer.icd", &ocl_icd());
    let (names, log) = machine.with("CLMUX_LOG", "warn").look();
    assert_eq!(names, ["a"]);
    assert_has(&log, "an OpenCL loader, not a driver");
}

#[test]
#[ignore = "needs real drivers"]
fn the_shipped_manifests_find_debians_drivers() {
    let (names, _) = four_drivers().with("OCL_ICD_VENDORS", project_file("vendors.d")).look();
    for wanted in ["Clover", "Oclgrind", "Portable Computing Language", "rusticl"] {
        assert!(names.iter().any(|name| name == wanted), "{names:?}");
    }
}

#[test]
#[ignore = "slow: needs PoCL 7.1"]
fn slow_an_icd2_driver_runs_a_kernel_beside_clover() {
    let machine = four_drivers();
    machine.manifest("system/pocl.icd", &tool("pocl7/lib/libpocl.so.2"));
    machine
        .with("CLMUX_DRIVERS", "pocl,mesa")
        .run(|| {
            // SAFETY: a platform starts with its table.
            assert_eq!(unsafe { **(platforms()[0] as *const *const usize) }, api::ICD2_TAG);
            assert_eq!(Session::all().iter().map(Session::compute).count(), 2);
        })
        .ok();
}

#[test]
#[ignore = "slow: needs PoCL 7.1"]
fn slow_two_versions_of_pocl_run_kernels_in_one_process() {
    let machine = pocl();
    machine.manifest("system/pocl7.icd", &tool("pocl7/lib/libpocl.so.2"));
    let outcome = machine
        .with("CLMUX_ISOLATE", "pocl")
        .run(|| {
            for session in Session::all() {
                session.compute();
                say!("{}", text(Function::clGetPlatformInfo, session.platform, CL_PLATFORM_VERSION));
            }
        })
        .ok();
    ["PoCL 3.1", "PoCL 7.1"].iter().for_each(|version| assert_has(&outcome.stdout, version));
}
