# Everything that the build and the tests need, without root. See docs/building.md.
name: infer_dist
channels:
  - conda-forge
dependencies:
  - gcc=13
  - gxx=13
  - cxx-compiler
  - cmake>=3.25
  - ninja
  - pkg-config
  - ccache
  - openmpi
  - hdf5=*=nompi*
  - cli11
  - fmt>=8,<12
  - nlohmann_json
  - pcre2
  - libutf8proc
  - libarchive
  - libcurl
  - openssl
  - libmicrohttpd
  - xxhash
  - zlib
  - libparquet>=19
  # For the CUDA backend; leave these out for a CPU-only build. CUDA 12 runs on drivers from 525 on.
  - cuda-version=12
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-cudart-static
  - cuda-nvtx-dev
  - libcublas-dev
  - nccl
  # For the tests.
  - gtest
  - gmock
  - zstd
  - jq
  - python>=3.11
  - jsonschema-with-format-nongpl
  - pydantic
  - email-validator
  - openai
  - prometheus_client
  - pytest
  - pytest-xdist
  - jinja2
  - mpi4py
  - numpy
  - pandas
  - pyarrow
  - h5py
  - tokenizers>=0.23
  - safetensors
  - huggingface_hub
