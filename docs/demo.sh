# The story that `make demo` tells.
set -eu

step() {
    printf '\n# %s\n$ glowcfg %s\n' "$1" "$2"
    status=0
    glowcfg $2 2>&1 || status=$?
    [ "$status" = "${3:-0}" ]
}

step "Compose a group's option with a flag, and see what changed." "flags --changed fp16=convert cpu.threads=2"
step "Compile a model." "compile example:cnn fp16=convert cpu.threads=2"
step "Run it, with a flag that does nothing by itself." "run example:cnn fp16.clip_to_fp16=true"
step "Find what float16 breaks in another model." "check example:overflow fp16=convert" 1
step "Mend it." "check example:overflow fp16=convert fp16.keep_fp32=square,mean,root"
