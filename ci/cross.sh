# shellcheck shell=bash
# Sourced by the checks that build for another system. Nothing is optimised, to keep them quick.
# shellcheck source=ci/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

conda_tool cross-1.94 rust=1.94.0 rust-src=1.94.0 \
    rust-std-{aarch64-unknown-linux-gnu,aarch64-apple-darwin,x86_64-linux-android,x86_64-pc-windows-msvc}=1.94.0
toolchain=$CLMUX_TEST_TOOLS/cross-1.94

cross_cargo() {
    PATH=$toolchain/bin:$PATH CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=/usr/bin/cc CARGO_TARGET_DIR=$target/cross \
        cargo "$1" --quiet --config profile.dev.debug=false --config profile.dev.package.serde_json.opt-level=0 "${@:2}"
}

# build_std TRIPLE: does what `rustup target add` would.
build_std() {
    local work=$toolchain/std-$1 libraries=$toolchain/lib/rustlib/$1/lib
    rm -rf "$libraries"
    mkdir -p "$work/src" "$libraries"
    printf '[package]\nname = "empty"\nedition = "2024"\n[workspace]\n' >"$work/Cargo.toml"
    touch "$work/src/lib.rs"
    RUSTC_BOOTSTRAP=1 cross_cargo build --manifest-path "$work/Cargo.toml" --target-dir "$work/target" --target "$1" \
        -Zbuild-std=std,panic_unwind,test --config profile.dev.debug-assertions=false
    rm "$work/target/$1"/debug/deps/libempty-*
    mv "$work/target/$1"/debug/deps/*.{rlib,rmeta} "$libraries"
    rm -r "$work/target"
}

# need_std TRIPLE: builds the standard library unless conda-forge has supplied it.
need_std() {
    compgen -G "$toolchain/conda-meta/rust-std-$1-*" >/dev/null || tool "cross-1.94/std-$1" build_std "$1"
}

# build_for TRIPLE CC [FLAG...]: builds the library and the mock, and sets $built to their folder.
build_for() {
    triple=$1 compiler=$2 built=$target/cross/$1/debug
    need_std "$triple"
    selection=(--locked --no-default-features --target "$triple" --config "target.$triple.linker='$compiler'" "${@:3}")
    cross_cargo build "${selection[@]}" --lib --package clmux --package clmux-mock
    ln -sf libOpenCL.so "$built/libOpenCL.so.1"
}

# run_suite RUNNER [ARGUMENT...]: runs the tests of tests/suite/library.rs on what `build_for` has built.
run_suite() {
    local skipped
    mapfile -t skipped < <(sed '/^#/d; /^$/d; s/^/--skip=/' ci/native-tests)
    CLMUX_LIBRARY=$built/libOpenCL.so CLMUX_MOCK=$built/libclmux_mock.so \
        cross_cargo test "${selection[@]}" --config "target.$triple.runner='$1'" --test library -- "${skipped[@]}" "${@:2}"
}

# under_qemu PROCESSOR GNU_TRIPLE [FILTER...]: with no filter, runs the tests that depend most on the processor.
under_qemu() {
    local filters=("${@:3}")
    [ $# -gt 2 ] || filters=(abi:: routing:: layers:: extensions:: drivers:: fail:: check:: trace_records:: trace_signals:: a_crash_inside)
    # qemu cannot start a thread in the forked child of a threaded process, so the tests take turns.
    run_suite "qemu-$1 -L /usr/$2" --test-threads=1 "${filters[@]}"
}

# unpack_pocl ARCHITECTURE FOLDER: Debian's PoCL and all that it needs, through an apt that believes nothing is installed.
unpack_pocl() {
    local state=$2/apt package
    mkdir -p "$state"/{lists,archives}/partial
    touch "$state/status"
    local apt=(apt-get -qq -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o APT::Sandbox::User=root -o Debug::NoLocking=1
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state")
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends pocl-opencl-icd
    for package in "$state"/archives/*.deb; do dpkg-deb -x "$package" "$2"; done
    rm -r "$state"
}

# on_pocl RUNNER...: runs a kernel on the PoCL that the runner finds, plainly and with all observers, and shows its recording here.
# $CLMUX_TEST_COMMAND names a command for that, in place of a new debug build.
on_pocl() {
    local clmux=${CLMUX_TEST_COMMAND:-$target/debug/clmux}
    [ -n "${CLMUX_TEST_COMMAND:-}" ] || cargo build --locked --quiet
    make_scratch
    mkdir "$scratch/include"
    ln -s /usr/include/CL "$scratch/include"
    for program in examples/link/triple tests/clients/misuse; do
        "$compiler" -I "$scratch/include" "$program.c" -o "$scratch/${program##*/}" -L "$built" -lOpenCL -pthread
    done
    cd "$scratch" || exit
    # PoCL runs a linker for each kernel.
    COMPILER_PATH=/usr/${compiler%-gcc}/bin LIBRARY_PATH=$(dirname "$("$compiler" -print-libgcc-file-name)"):/usr/${compiler%-gcc}/lib
    export COMPILER_PATH LIBRARY_PATH OCL_ICD_VENDORS=libpocl.so.2 POCL_CACHE_DIR=$scratch/cache
    local result
    result=$("$@" ./triple 2>&1) || fail "the kernel failed: $result"
    [ "$result" = 42 ] || fail "the result is wrong: $result"
    result=$(CLMUX_TRACE=calls,summary CLMUX_TRACE_FILE=trace CLMUX_TRACE_DEVICE=1 CLMUX_CHECK=deep,strict CLMUX_RECORD=recording \
        CLMUX_PROGRAMS=programs "$@" ./triple 2>&1) || fail "under the observers: $result"
    [ "$result" = 42 ] || fail "under the observers: $result"
    for wanted in ' pocl clEnqueueNDRangeKernel(' 'global_work_size=[1]' 'arg_value=buffer#1'; do
        expect "$wanted" cat trace
        expect "$wanted" "$clmux" show recording
    done
    expect CL_INVALID_CONTEXT env CLMUX_CHECK=1 CLMUX_TRACE=errors "$@" ./misuse
    expect 'OpenCL error -5' bash -c '! "$@"' - env CLMUX_FAIL=clEnqueueNDRangeKernel=CL_OUT_OF_RESOURCES "$@" ./triple
    cd "$root" || exit
}
