"""The harness's side of native/probe, which sits between IREE's runtime and its kernels."""
