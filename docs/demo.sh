# The story that `make demo` tells. It works on a copy of the examples, since they write files.
set -eu

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cp -R "$(dirname "$0")/examples/." "$folder"
cd "$folder"

# Takes a heading, a command, and the status that it should end with.
step() {
    printf '\n# %s\n$ %s\n' "$1" "$2"
    status=0
    sh -c "$2" 2>&1 || status=$?
    [ "$status" = "${3:-0}" ]
}

step "A program defines a flag in one line." "cat hello.py"
step "It can now say where the value came from." "FLAGS_port=81 python hello.py explain port --port=80"
step "So can a Hydra project, unedited." \
    "glowcfg explain model.optimizer.lr --tree hydra_project/configs --config-name train experiment=large"
step "Run its program with an override that does nothing." "glowcfg run --app training/train.py +max_epochs=3"
step "The engine is the framework's first user. Run a model." "glowcfg run example:cnn fp16.clip_to_fp16=true"
step "Find what float16 breaks in another model." "glowcfg check example:overflow fp16=convert" 1
step "Mend it, and write it as standard ONNX." \
    "glowcfg export example:overflow fp16=convert fp16.keep_fp32=square,mean,root --output half.onnx"
