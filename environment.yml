# In a checkout: conda env create -f environment.yml
name: pytest-ei
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - pip:
      - torch==2.16.0 # conda-forge has no build for this Python
      - . # pytest-ei, and the rest of what pyproject.toml lists
