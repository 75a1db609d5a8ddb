# The sandbox service. An episode with no image of its own gets this image's programs, so add those that yours need.
FROM python:3.12-slim
RUN apt-get update && apt-get install -y --no-install-recommends \
    bubblewrap slirp4netns bc curl file git jq less make patch procps unzip xz-utils zip \
    && rm -rf /var/lib/apt/lists/*
ENV PYTHONPATH=/app PIP_CONSTRAINT=/app/constraints.txt PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /app
COPY constraints.txt libs/envhost/requirements.txt libs/store/requirements-s3.txt ./
COPY libs/store/requirements.txt store.txt
COPY services/sandbox/requirements.txt own.txt
RUN pip install -r requirements.txt -r store.txt -r requirements-s3.txt -r own.txt pytest
RUN install -d -o 10001 -g 10001 /data /blobs
# A large layer is read from S3 through a temporary file, for which /tmp is too small.
ENV ENVHOST_DATA_DIR=/data TMPDIR=/data
CMD ["python", "-m", "envhost_sandbox", "--listen", "0.0.0.0:7100"]

COPY libs/envhost/envhost envhost
COPY libs/store/envhost_store envhost_store
COPY services/sandbox/envhost_sandbox envhost_sandbox
RUN chmod -R a+rX . && python -m compileall -q .
USER 10001:10001
