# conda env create -f environment.yml && conda activate gflowlab && gflowlab
# conda installs only Python: conda-forge's tensorflow-probability is too old for this course.
name: gflowlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - -e .
