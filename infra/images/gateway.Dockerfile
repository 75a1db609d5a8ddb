# The gateway. Its first layers are the worker's too.
FROM python:3.12-slim
ENV PYTHONPATH=/app PIP_CONSTRAINT=/app/constraints.txt PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /app
COPY constraints.txt libs/envhost/requirements.txt ./
RUN pip install -r requirements.txt
COPY libs/store/requirements*.txt ./
RUN pip install -r requirements.txt -r requirements-postgres.txt

COPY services/gateway/requirements.txt ./
RUN pip install -r requirements.txt
CMD ["python", "-m", "envhost_gateway"]

COPY libs/envhost/envhost envhost
COPY libs/store/envhost_store envhost_store
COPY libs/backends/envhost_backends envhost_backends
COPY services/gateway/envhost_gateway envhost_gateway
RUN chmod -R a+rX . && python -m compileall -q .
USER 10001:10001
