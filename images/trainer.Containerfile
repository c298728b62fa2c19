# BASE: a Debian or Ubuntu image with Python 3.11 and its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS requirements
WORKDIR /src
COPY pyproject.toml requirements.lock images/requirements.py ./
RUN python3 requirements.py trainer > requirements.txt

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

COPY --from=requirements /src/requirements.txt /src/requirements.lock /opt/pins/
RUN pip install --no-cache-dir -r /opt/pins/requirements.txt -c /opt/pins/requirements.lock

COPY . /usr/src/paddlecrew
RUN pip install --no-cache-dir --no-deps /usr/src/paddlecrew && pip check

# Any uid may run this image, and paddle.jit.save writes under the home folder.
ENV HOME=/tmp
# Otherwise every rank's log opens with advice about compiling Paddle.
ENV PYTHONWARNINGS="ignore:No ccache found"
WORKDIR /tmp
USER 1000:1000
CMD ["paddlecrew-train", "--help"]
