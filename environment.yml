# In a checkout: conda env create -f environment.yml
name: pytest-ei
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.13 # the CUDA build where conda finds a driver, and otherwise the CPU one
  - pip
  - pip:
      - . # pytest-ei, and the rest of what pyproject.toml lists
