# docker build -t pytest-ei .                       for CPUs
# docker build -t pytest-ei:cuda --target cuda .    for NVIDIA GPUs
ARG PYTHON=3.15

FROM python:${PYTHON}-slim AS builder
ENV PATH=/opt/venv/bin:$PATH
RUN python -m venv /opt/venv

FROM builder AS wheel
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY pytest_ei pytest_ei
RUN pip wheel --no-deps --wheel-dir /wheel .

# torch comes first, so that a change to the source does not download it again.
FROM builder AS cpu-packages
RUN pip install --no-cache-dir torch==2.16.0 --index-url https://download.pytorch.org/whl/cpu
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir /wheel/*.whl

# PyPI's torch brings the CUDA libraries with it. The host needs only its driver.
FROM builder AS cuda-packages
RUN pip install --no-cache-dir torch==2.16.0
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir /wheel/*.whl

FROM python:${PYTHON}-slim AS runtime
# git is for a run's provenance. /cache is open to all, for `docker run --user`.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 ei \
    && install --directory --owner ei /project \
    && install --directory --mode 1777 /cache
# torch asks for the user's name, which a user id from the host does not have here.
ENV PATH=/opt/venv/bin:$PATH USER=ei HF_HOME=/cache/huggingface EI_CACHE=/cache/pytest-ei
USER 1000
WORKDIR /project
CMD ["pytest", "claims/"]

FROM runtime AS cuda
# torch sends some products to Triton, which compiles a launcher for each on first use.
USER root
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
USER 1000
# Triton's own folder is in the home, which a user id from the host does not have here.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility TRITON_CACHE_DIR=/cache/triton
COPY --from=cuda-packages /opt/venv /opt/venv
RUN ei selftest && rm -rf /cache/*

FROM runtime AS cpu
COPY --from=cpu-packages /opt/venv /opt/venv
RUN ei selftest && rm -rf /cache/*
