# The worker. With TRAIN=1 it has torch, and can run training jobs.
FROM python:3.12-slim
ENV PYTHONPATH=/app PIP_CONSTRAINT=/app/constraints.txt PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /app
COPY constraints.txt libs/envhost/requirements.txt ./
RUN pip install -r requirements.txt
COPY libs/store/requirements*.txt ./
RUN pip install -r requirements.txt -r requirements-postgres.txt -r requirements-s3.txt

COPY agents/requirements*.txt ./
RUN pip install -r requirements.txt
ARG TRAIN=
RUN install -d -o 10001 -g 10001 /data /blobs && if [ -n "$TRAIN" ]; then pip install -r requirements-train.txt; fi
ENV ENVHOST_DATA_DIR=/data HOME=/data
CMD ["python", "-m", "envhost_worker"]

COPY libs/envhost/envhost envhost
COPY libs/store/envhost_store envhost_store
COPY libs/backends/envhost_backends envhost_backends
COPY agents/envhost_agents envhost_agents
COPY services/worker/envhost_worker envhost_worker
RUN chmod -R a+rX . && python -m compileall -q .
USER 10001:10001
