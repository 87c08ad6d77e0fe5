folder: ${oc.env:DATA_ROOT}/digits
batch_size: 64
classes: 10
