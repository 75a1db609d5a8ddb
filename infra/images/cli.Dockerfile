# The command, for what is done beside the stores, such as `keys create`. It has the launcher too.
FROM python:3.12-slim
ENV PYTHONPATH=/app PIP_CONSTRAINT=/app/constraints.txt PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /app
COPY constraints.txt libs/envhost/requirements.txt ./
RUN pip install -r requirements.txt
COPY libs/store/requirements*.txt ./
RUN pip install -r requirements.txt -r requirements-postgres.txt -r requirements-s3.txt

COPY agents/requirements*.txt ./
RUN pip install -r requirements.txt
COPY cli/requirements.txt ./
COPY services/launcher/requirements.txt own.txt
RUN pip install -r requirements.txt -r own.txt
RUN install -d -o 10001 -g 10001 /blobs
ENTRYPOINT ["python", "-m", "envhost_cli"]

COPY libs/envhost/envhost envhost
COPY libs/store/envhost_store envhost_store
COPY libs/backends/envhost_backends envhost_backends
COPY agents/envhost_agents envhost_agents
COPY services/launcher/envhost_launcher envhost_launcher
COPY cli/envhost_cli envhost_cli
RUN chmod -R a+rX . && python -m compileall -q .
USER 10001:10001
