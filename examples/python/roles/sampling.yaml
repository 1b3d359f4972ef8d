# Options for the program may stand beside the block. Muster passes over them.
model: arithmetic

device_groups:
  nproc_per_node: 2
  sample_group:
    device: CPU
    ranks: 2
    workers: [sampler]
  rm_group:
    device: GPU
    ranks: list(range(0, 4))
    workers: [prm, orm] # They share the same four GPUs.
