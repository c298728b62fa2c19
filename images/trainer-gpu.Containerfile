# BASE: a Debian or Ubuntu image with Python 3.11 and its venv module. It needs no CUDA.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS requirements
WORKDIR /src
COPY pyproject.toml requirements.lock images/requirements.py ./
# Paddle's version decides those of the packages that it needs itself.
RUN python3 requirements.py recipes > requirements.txt && sed -i -E '/^(numpy|opt-einsum|paddlepaddle)==/d' requirements.lock

FROM ${BASE}
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
# git is for a prepare command that clones the code, and for requirements that name a repository.
# rclone is for paddlecrew-copy.
# OpenCV, which every vision suite lists, cannot be imported without libGL and GLib.
RUN apt-get update && apt-get install -y --no-install-recommends git rclone ca-certificates libgomp1 libgl1 libglib2.0-0 \
 && rm -rf /var/lib/apt/lists/*
# Slim bases ship the standard library uncompiled, and a pod cannot write the .pyc files itself.
RUN python3 -m venv /opt/venv \
 && python -m compileall -q -x '/(tests?|site-packages)/' "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"

# The index is empty for PyPI. Builds from Paddle's own index name their CUDA libraries themselves.
ARG PADDLE_VERSION=2.6.2
ARG CUDA_VERSION=11.8
ARG PADDLE_INDEX=""
COPY images/requirements-paddle*.txt /opt/pins/
COPY --from=requirements /src/requirements.lock /opt/pins/
RUN pip install --no-cache-dir ${PADDLE_INDEX:+--extra-index-url "$PADDLE_INDEX"} "paddlepaddle-gpu==$PADDLE_VERSION" \
      -r "/opt/pins/requirements-paddle${PADDLE_VERSION%%.*}.txt" -c /opt/pins/requirements.lock
# Paddle opens libraries by their bare names (libcudnn.so), which NVIDIA's wheels leave out.
# The loader's cache finds them even when a job sets its own LD_LIBRARY_PATH.
RUN for library in /opt/venv/lib/python3*/site-packages/nvidia/*/lib/*.so.*; do \
      ln -sf "$library" "${library%.so.*}.so" || exit; \
    done \
 && ls -d /opt/venv/lib/python3*/site-packages/nvidia/*/lib > /etc/ld.so.conf.d/cuda.conf \
 && ldconfig
COPY images/check_build.py /opt/pins/
RUN python /opt/pins/check_build.py "$PADDLE_VERSION" "$CUDA_VERSION"
# Some clusters mount the driver at /usr/local/nvidia. NVIDIA_VISIBLE_DEVICES is left to the device plugin.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility

COPY --from=requirements /src/requirements.txt /opt/pins/
RUN pip install --no-cache-dir -r /opt/pins/requirements.txt -c /opt/pins/requirements.lock \
      -c "/opt/pins/requirements-paddle${PADDLE_VERSION%%.*}.txt"

COPY . /usr/src/paddlecrew
RUN pip install --no-cache-dir --no-deps /usr/src/paddlecrew && pip check

# Any uid may run this image, and paddle.jit.save writes under the home folder.
ENV HOME=/tmp
WORKDIR /tmp
USER 1000:1000
CMD ["paddlecrew-train", "--help"]
