"""The little of CUDA that running a plan needs, through cuda-bindings or pycuda."""
