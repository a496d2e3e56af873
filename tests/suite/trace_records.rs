//! What a record says.

use crate::support::*;
use serde_json::{Value, json};

/// The JSON records of what `program` does with a session.
fn records(machine: &Machine, program: impl FnOnce(Session)) -> Vec<Value> {
    let all = json_lines(&machine.trace("json", || {
        let session = Session::first();
        must!(clUnloadCompiler());
        program(session);
    }));
    all.into_iter()
        .skip_while(|record| record["call"] != "clUnloadCompiler")
        .skip(1)
        .filter(|record| record["call"] != "(caller)" && record["call"] != "(why)")
        .collect()
}

fn arguments(machine: &Machine, program: impl FnOnce(Session)) -> Vec<Value> {
    records(machine, program).into_iter().map(|record| record["args"].clone()).collect()
}

#[test]
fn a_line_has_the_driver_the_function_every_argument_and_the_result() {
    let outcome = Machine::of(&["a", "b"])
        .with("CLMUX_TRACE", "1")
        .with("CLMUX_TRACE_ONLY", "clCreateB*,clSet*,*NDRange*")
        .run(|| {
            let session = Session::all()[1];
            session.launch_with_event();
            assert_eq!(
                call!(clCreateBuffer(
                    session.context,
                    CL_MEM_READ_ONLY | CL_MEM_ALLOC_HOST_PTR | 1 << 60,
                    0,
                    0,
                    0
                )),
                0
            );
        });
    let wanted = [
        "a clCreateBuffer(context=context#1, flags=CL_MEM_READ_WRITE, size=256, host_ptr=NULL, errcode_ret=CL_SUCCESS) = buffer#1",
        "b clCreateBuffer(context=context#2, flags=CL_MEM_READ_WRITE, size=256, host_ptr=NULL, errcode_ret=CL_SUCCESS) = buffer#2",
        &format!(
            "b clSetKernelArg(kernel=kernel#2 \"triple\", arg_index=0, arg_size={WORD}, arg_value=buffer#2) = CL_SUCCESS"
        ),
        "b clEnqueueNDRangeKernel(command_queue=queue#2, kernel=kernel#2 \"triple\", work_dim=1, global_work_offset=NULL, \
         global_work_size=[64], local_work_size=NULL, num_events_in_wait_list=0, event_wait_list=NULL, event=event#1) = CL_SUCCESS",
        "b clCreateBuffer(context=context#2, flags=CL_MEM_READ_ONLY|CL_MEM_ALLOC_HOST_PTR|0x1000000000000000, size=0, \
         host_ptr=NULL, errcode_ret=NULL) = NULL, CL_INVALID_BUFFER_SIZE",
    ];
    assert_eq!(stable_lines(&outcome.ok().stderr), wanted);
}

#[test]
fn every_function_is_recorded_with_every_argument_in_every_layout() {
    let current =
        || Function::ALL.iter().filter(|function| api::OLDER.iter().all(|row| row.older != **function));
    let extensions = current().filter(|function| function.row().export.is_none());
    let machine = Machine::one(
        extensions.fold(Mock::new(), |mock, function| mock.line(&format!("extension {}", function.name()))),
    );
    let program = |session: Session| {
        let address = |function: Function| match function.row().export {
            Some(_) => export(function),
            None => {
                call!(clGetExtensionFunctionAddressForPlatform(session.platform, &*c_string(function.name())))
            }
        };
        for function in current() {
            // Several of these calls release an object.
            let session = Session::on(session.platform);
            invoke_at(address(*function), *function, &session.plain_arguments(*function));
        }
    };
    let (json, timeline, text) = (
        records(&machine, program),
        machine.timeline(|| program(Session::first())),
        machine.trace("calls", || program(Session::first())),
    );
    for function in current() {
        let (record, event) =
            (records_of(&json, function.name())[0], records_of(&timeline, function.name())[0]);
        let line = text.lines().find(|line| line.contains(&format!(" {}(", function.name()))).unwrap();
        assert_eq!(record["args"].as_object().unwrap().len(), function.row().params.len(), "{record}");
        for name in function.row().params.iter().map(|param| param.name.text()) {
            assert!(
                record["args"].get(name).is_some() && event["args"].get(name).is_some(),
                "{name} in {record} and {event}"
            );
            assert_has(line, &format!("{name}="));
        }
        assert!(
            ["pid", "thread", "start_ns", "duration_ns"].iter().all(|key| record[key].is_u64())
                && record["status"].is_string(),
            "{record}"
        );
        assert!(["a", "loader"].contains(&record["driver"].as_str().unwrap()), "{record}");
    }
}

#[test]
fn inputs_are_decoded_by_their_types() {
    let args = arguments(&Machine::of(&["a"]), |session| {
        let properties = [CL_QUEUE_PROPERTIES.into(), CL_QUEUE_PROFILING_ENABLE, 0x7777, 5, 0u64];
        create!(clCreateCommandQueueWithProperties(session.context, session.device, &properties)).unwrap();
        let by_counts = [CL_DEVICE_PARTITION_BY_COUNTS as usize, 3, 1, 0, 0];
        must!(clCreateSubDevices(session.device, &by_counts, 0, 0, &mut 0u32));
        let description =
            image_description([CL_MEM_OBJECT_IMAGE1D_BUFFER as usize, 16, 0, 0, 0, 0, 0, 0, session.buffer]);
        let image =
            create!(clCreateImage(session.context, 0, &[CL_RGBA, 0x9999], &description[..], 0)).unwrap();
        let event = create!(clCreateUserEvent(session.context)).unwrap();
        must!(clEnqueueFillImage(
            session.queue,
            image,
            0x1234,
            &[1usize, 2, 3],
            &[4usize, 5, 6],
            2,
            &[event, 0xdead0],
            0
        ));
        must!(clBuildProgram(session.program, 1, &session.device, c"-D A=\"b\"", 0, 0));
        must!(clSetKernelArg(session.kernel, 1, 4, &42i32));
        must!(clSetKernelArg(session.kernel, 2, 3, &[1u8, 2, 0xff]));
        must!(clSetUserEventStatus(event, -5));
        create!(clCreateContextFromType(&naming(session.platform), CL_DEVICE_TYPE_ALL, 0, 0)).unwrap();
        create!(clCreateProgramWithSource(
            session.context,
            2,
            &[c"abc".as_ptr(), c"def".as_ptr()],
            &[2usize, 0]
        ))
        .unwrap();
    });
    assert_eq!(
        args[0]["properties"],
        json!({"CL_QUEUE_PROPERTIES": "CL_QUEUE_PROFILING_ENABLE", "0x7777": 5})
    );
    assert_eq!(args[0]["device"], "device#1 \"a device 0\"");
    assert_eq!(args[1]["properties"], json!({"CL_DEVICE_PARTITION_BY_COUNTS": [3, 1]}));
    assert_eq!(args[2]["image_format"], json!({"order": "CL_RGBA", "type": 0x9999}));
    assert_eq!(
        ["type", "width", "mem_object"].map(|key| args[2]["image_desc"][key].clone()),
        [json!("CL_MEM_OBJECT_IMAGE1D_BUFFER"), json!(16), json!("buffer#1")]
    );
    assert_eq!(
        ["image", "fill_color", "region", "event_wait_list"].map(|key| args[4][key].clone()),
        [json!("image#1"), json!("0x1234"), json!([4, 5, 6]), json!(["event#1", "0xdead0"])]
    );
    assert_eq!(args[5]["options"], "-D A=\"b\"");
    assert_eq!([&args[6]["arg_value"], &args[7]["arg_value"]], ["0x0000002a", "bytes:0102ff"]);
    assert_eq!(args[8]["execution_status"], "CL_OUT_OF_RESOURCES");
    assert_eq!(
        [&args[9]["properties"]["CL_CONTEXT_PLATFORM"], &args[9]["device_type"]],
        ["platform#1 \"a\"", "CL_DEVICE_TYPE_ALL"]
    );
    assert_eq!(args[10]["strings"], json!(["ab", "def"]));
}

#[test]
fn answers_are_decoded_by_their_types() {
    let mut name_version = (3u32 << 22 | 1 << 12).to_ne_bytes().to_vec();
    name_version.extend(format!("{:\0<64}", "cl_khr_x").bytes());
    let answers: [(u32, &[u8], Value); 7] = [
        (CL_DEVICE_MAX_WORK_ITEM_SIZES, &[7usize, 8].map(usize::to_ne_bytes).concat(), json!([7, 8])),
        (CL_DEVICE_SINGLE_FP_CONFIG, &3u64.to_ne_bytes(), json!("CL_FP_DENORM|CL_FP_INF_NAN")),
        (CL_DEVICE_LOCAL_MEM_TYPE, &2u32.to_ne_bytes(), json!("CL_GLOBAL")),
        (CL_DEVICE_IMAGE_SUPPORT, &1u32.to_ne_bytes(), json!("CL_TRUE")),
        (CL_DEVICE_EXTENSIONS_WITH_VERSION, &name_version, json!([{"version": "3.1.0", "name": "cl_khr_x"}])),
        (CL_DEVICE_VENDOR, b"no end", json!("no end")),
        (0x7777, &[1, 2, 3], json!("bytes:010203")),
    ];
    let mock = answers.iter().fold(Mock::new(), |mock, (name, bytes, _)| mock.answer(*name, bytes));
    let args = arguments(&Machine::one(mock), |session| {
        answers
            .iter()
            .for_each(|(name, ..)| must!(clGetDeviceInfo(session.device, *name, 256, &mut [b'x'; 256], 0)));
        must!(clGetKernelInfo(session.kernel, CL_KERNEL_PROGRAM, WORD, &mut 0usize, 0));
    });
    answers.iter().zip(&args).for_each(|((.., wanted), args)| assert_eq!(&args["param_value"], wanted));
    assert_eq!(
        [&args[6]["param_name"], &args[6]["param_value_size_ret"], &args[7]["param_value"]],
        [&json!(0x7777), &Value::Null, &json!("program#1")]
    );
}

#[test]
fn nothing_is_read_that_the_contract_does_not_cover() {
    let machine = Machine::one(
        Mock::new().line("on clGetDeviceInfo fail -30").line("on clEnqueueNDRangeKernel fail -53"),
    );
    let unmapped = 0x10usize << 12;
    let records = records(&machine, |session| {
        status!(clGetDeviceInfo(session.device, CL_DEVICE_NAME, 100, unmapped, unmapped));
        status!(clEnqueueNDRangeKernel(session.queue, session.kernel, 99, 0, unmapped, 0, 5, 0, unmapped));
        must!(clEnqueueWriteBuffer(session.queue, session.buffer, 1, 0, 64, unmapped, 0, unmapped, 0));
        must!(clSetKernelArg(session.kernel, 0, WORD, &unmapped));
    });
    assert_eq!([&records[0]["args"]["param_value"], &records[0]["status"]], ["unset", "CL_INVALID_VALUE"]);
    assert_eq!(
        [&records[1]["args"]["global_work_size"], &records[1]["args"]["event"], &records[2]["args"]["ptr"]],
        ["0x10000", "unset", "0x10000"]
    );
    assert_eq!(records[3]["args"]["arg_value"], format!("0x{:01$x}", 0x10000, 2 * WORD));
}

#[test]
fn long_values_are_cut_and_marked() {
    let args = arguments(&Machine::of(&["a"]), |session| {
        let (long, event) =
            (c_string("x".repeat(100_000)), create!(clCreateUserEvent(session.context)).unwrap());
        must!(clBuildProgram(session.program, 0, 0, &*long, 0, 0));
        create!(clCreateProgramWithSource(session.context, 1, &long.as_ptr(), 0)).unwrap();
        must!(clWaitForEvents(100, &[event; 100]));
        must!(clSetKernelArg(session.kernel, 0, 100, &[0xabu8; 100]));
    });
    assert_eq!(args[1]["options"], "x".repeat(4096) + "...[cut]");
    assert_eq!(args[2]["strings"][0], "x".repeat(256) + "...[cut]");
    assert_eq!([&args[3]["event_list"][31], &args[3]["event_list"][32]], ["event#1", "...[68 more]"]);
    assert_eq!(args[4]["arg_value"], format!("bytes:{}...[cut]", "ab".repeat(32)));
}

#[test]
fn hostile_bytes_stay_text_in_every_view() {
    let hostile = b"a\"\\\n\x1b[2J\xff\xc2\x9b";
    let machine = Machine::new();
    machine.driver("d\"\x07", Mock::new().says(CL_DEVICE_NAME, hostile).line("on clBuildProgram fail -11"));
    let program = || {
        let device = devices(0, CL_DEVICE_TYPE_ALL).unwrap()[0];
        let context = create!(clCreateContext(0, 1, &device, 0, 0)).unwrap();
        let program =
            create!(clCreateProgramWithSource(context, 1, &hostile.as_ptr(), &hostile.len())).unwrap();
        status!(clBuildProgram(program, 1, &device, 0, 0, 0));
    };
    for view in VIEWS {
        let trace = machine.trace(view, program);
        assert!(!trace.is_empty() && trace.chars().all(|c| c == '\n' || !c.is_control()), "{trace:?}");
    }
    let records = json_lines(&machine.trace("json", program));
    assert_eq!(
        records_of(&records, "clCreateProgramWithSource")[0]["args"]["strings"][0],
        "a\"\\\n\x1b[2J\\xff\u{9b}"
    );
    assert!(!machine.timeline(program).is_empty());
}

#[test]
fn a_reused_address_gets_a_new_name() {
    let records = records(&Machine::of(&["a"]), |session| {
        let churn = |_| {
            create!(clCreateBuffer(session.context, 0, 8, 0))
                .inspect(|buffer| must!(clReleaseMemObject(*buffer)))
                .unwrap()
        };
        assert!(
            (0..50).map(churn).collect::<std::collections::HashSet<_>>().len() < 50,
            "no address was reused"
        );
    });
    assert_eq!(records.len(), 100);
    for (index, pair) in records.chunks(2).enumerate() {
        assert_eq!([&pair[0]["result"], &pair[1]["args"]["memobj"]], [&format!("buffer#{}", index + 2); 2]);
    }
}

#[test]
fn a_released_object_that_another_keeps_alive_keeps_its_name() {
    let trace = Machine::of(&["a"]).trace("errors", || {
        let session = Session::first();
        let buffer = |context: usize| create!(clCreateBuffer(context, 0, 8, 0)).unwrap();
        let context = create!(clCreateContext(0, 1, &session.device, 0, 0)).unwrap();
        let whole = buffer(context);
        create!(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &[0usize, 4][..])).unwrap();
        must!(clReleaseMemObject(whole));
        must!(clReleaseContext(context));
        // More than are remembered.
        let others: Vec<usize> = (0..70_000).map(|_| buffer(session.context)).collect();
        others.into_iter().for_each(|other| must!(clReleaseMemObject(other)));
        assert_eq!(status!(clGetContextInfo(context, 0, 0, 0, 0)), CL_INVALID_VALUE);
        assert_eq!(status!(clGetMemObjectInfo(whole, 0, 0, 0, 0)), CL_INVALID_VALUE);
    });
    assert_has(&trace, "clGetContextInfo(context=context#2,");
    assert_has(&trace, "clGetMemObjectInfo(memobj=buffer#2,");
}

#[test]
fn two_runs_give_the_same_trace() {
    let machine = Machine::of(&["a", "b"]);
    let run = |padding: usize| {
        stable_lines(&machine.trace("calls", || {
            std::hint::black_box(vec![1u8; padding].leak());
            for session in Session::all() {
                session.launch_with_event();
                session.release();
            }
        }))
    };
    assert_eq!(run(10), run(100_000));
}

#[test]
fn a_failed_build_is_followed_by_its_log_and_a_missing_function_by_its_cause() {
    let machine = Machine::one(Mock::new().line("on clCompileProgram fail -15").line("slot clFlush empty"));
    let program = |session: Session| {
        _ = (
            status!(clCompileProgram(session.program, 0, 0, 0, 0, 0, 0, 0, 0)),
            status!(clFlush(session.queue)),
        )
    };
    let lines = stable_lines(&machine.trace("errors", || program(Session::first())));
    let wanted = [
        "a (build log) program=program#1, device=device#1 \"a device 0\"",
        "    | the mock's log, line 1",
        r"    | line 2 \x1b[31m",
        "a clFlush(command_queue=queue#1) = CL_INVALID_OPERATION",
        "a (loader)",
        "    | this driver has no clFlush: the driver left its slot empty",
    ];
    assert_eq!(lines[1..], wanted);
    assert_eq!(records(&machine, program)[1]["args"]["text"], "the mock's log, line 1\nline 2 \x1b[31m\n");
}

#[test]
fn a_build_that_fails_after_it_has_returned_gets_its_log_once_at_the_first_kernel() {
    let mock = Mock::new().line("on clCreateKernelsInProgram fail -45").line("on clCompileProgram fail -15");
    let trace = Machine::one(mock).trace("errors", || {
        let program = Session::first().program;
        let kernels = || status!(clCreateKernelsInProgram(program, 0, 0, &mut 0u32));
        assert_eq!([kernels(), kernels()], [CL_INVALID_PROGRAM_EXECUTABLE; 2]);
        must!(clBuildProgram(program, 0, 0, 0, 0, 0));
        _ = (kernels(), status!(clCompileProgram(program, 0, 0, 0, 0, 0, 0, 0, 0)), kernels());
    });
    let lines = stable_lines(&trace);
    let heads: Vec<_> = lines.iter().filter_map(|line| line.strip_prefix("a ")?.get(..9)).collect();
    let [kernels, compile, log] = ["clCreateK", "clCompile", "(build lo"];
    assert_eq!(heads, [kernels, log, kernels, kernels, log, compile, log, kernels]);
}

#[test]
fn a_contexts_messages_reach_both_the_trace_and_the_program() {
    extern "C" fn listen(message: *const std::ffi::c_char, _: usize, _: usize, data: usize) {
        // SAFETY: the driver passes a C string.
        say!("{:?} {data}", unsafe { std::ffi::CStr::from_ptr(message) });
    }
    let machine = Machine::one(Mock::new().line("on clCreateUserEvent notify"));
    let outcome = machine
        .with("CLMUX_TRACE", "errors")
        .run(|| {
            let context =
                create!(clCreateContextFromType(0, CL_DEVICE_TYPE_ALL, listen as *const () as usize, 77))
                    .unwrap();
            create!(clCreateUserEvent(context)).unwrap();
        })
        .ok();
    assert_eq!(outcome.lines(), [r#""the mock has \"news\"\n" 77"#]);
    assert_eq!(stable_lines(&outcome.stderr), ["a (context message)", "    | the mock has \"news\""]);
}

#[test]
fn each_platforms_extension_pointer_stays_its_own() {
    let machine = Machine::new();
    ["a", "b"].iter().for_each(|name| _ = machine.driver(name, Mock::new().line("extension clMemFreeINTEL")));
    let records = records(&machine, |_| {
        let sessions = Session::all();
        let look_up = |index: usize| {
            call!(clGetExtensionFunctionAddressForPlatform(sessions[index].platform, c"clMemFreeINTEL"))
        };
        assert!(look_up(0) != look_up(1) && look_up(0) == look_up(0));
        for index in [0, 1, 1] {
            assert_eq!(
                invoke_at(look_up(index), Function::clMemFreeINTEL, &[sessions[index].context as u64, 16]),
                0
            );
        }
        assert_eq!(["a", "b"].map(|name| Spy::on(name).unwrap().count(Function::clMemFreeINTEL)), [1, 2]);
    });
    assert_eq!(
        records_of(&records, "clMemFreeINTEL").iter().map(|record| &record["driver"]).collect::<Vec<_>>(),
        ["a", "b", "b"]
    );
}

#[test]
#[ignore = "needs real drivers"]
fn pocls_older_command_buffers_are_decoded_and_work() {
    let records = records(&pocl(), |session| {
        let run = |function: Function, args: &[u64]| {
            invoke_at(
                call!(clGetExtensionFunctionAddressForPlatform(
                    session.platform,
                    &*c_string(function.name())
                )),
                function,
                args,
            ) as u64
        };
        let commands = run(Function::clCreateCommandBufferKHR, &[1, (&session.queue).word(), 0, 0]);
        // PoCL 3.1 has no `properties` here, so the last word is only filler.
        let fill = [commands, 0, session.buffer as u64, (&7i32).word(), 4, 0, 256, 0, 0, 0, 0, 0xbad];
        assert_eq!(run(Function::clCommandFillBufferKHR, &fill) as i32, 0);
        assert_eq!(run(Function::clFinalizeCommandBufferKHR, &[commands]) as i32, 0);
        assert_eq!(run(Function::clEnqueueCommandBufferKHR, &[0, 0, commands, 0, 0, 0]) as i32, 0);
        must!(clFinish(session.queue));
        let mut last = 0i32;
        must!(clEnqueueReadBuffer(session.queue, session.buffer, 1, 252, 4, &mut last, 0, 0, 0));
        assert_eq!(last, 7);
    });
    let args = &records_of(&records, "clCommandFillBufferKHR")[0]["args"];
    assert_eq!(
        [&args["command_buffer"], &args["buffer"], &args["size"]],
        [&json!("command_buffer#1"), &json!("buffer#1"), &json!(256)]
    );
}

#[test]
fn an_invalid_binarys_status_and_a_mip_level_are_shown() {
    let args =
        arguments(&Machine::one(Mock::new().line("on clCreateProgramWithBinary fail -42")), |session| {
            create!(clCreateProgramWithBinary(
                session.context,
                1,
                &session.device,
                &1usize,
                &c"x".as_ptr(),
                &mut CL_INVALID_BINARY.clone()
            ))
            .unwrap_err();
            for levels in [0, 3] {
                let description =
                    image_description([CL_MEM_OBJECT_IMAGE3D as usize, 8, 8, 8, 0, 0, 0, levels, 0]);
                let image =
                    create!(clCreateImage(session.context, 0, &[CL_RGBA, CL_FLOAT], &description[..], 0))
                        .unwrap();
                must!(clEnqueueFillImage(session.queue, image, 0, &[1usize, 1, 1, 2], &[1usize; 3], 0, 0, 0));
            }
        });
    assert_eq!(
        [&args[0]["binary_status"], &args[2]["origin"], &args[4]["origin"]],
        [&json!(["CL_INVALID_BINARY"]), &json!([1, 1, 1]), &json!([1, 1, 1, 2])]
    );
}
