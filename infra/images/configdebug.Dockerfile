# ConfigDebug, with the real tools that its `tools` grader runs. Docker is not among them: it would need an engine.
FROM python:3.12-slim AS tools
COPY constraints.txt infra/images/fetch_tools.py ./
RUN pip install --no-cache-dir --constraint constraints.txt py-rattler
RUN python fetch_tools.py /tools

FROM python:3.12-slim
RUN apt-get update && apt-get install -y --no-install-recommends nginx && rm -rf /var/lib/apt/lists/*
COPY --from=tools /tools /usr/local/bin
ENV PYTHONPATH=/app PIP_CONSTRAINT=/app/constraints.txt PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /app
COPY constraints.txt libs/envhost/requirements.txt ./
COPY envs/configdebug/requirements.txt own.txt
RUN pip install -r requirements.txt -r own.txt
CMD ["python", "-m", "envhost.server", "environment", "--listen", "0.0.0.0:7000"]

COPY libs/envhost/envhost envhost
COPY envs/configdebug environment
RUN chmod -R a+rX . && python -m compileall -q .
USER 10001:10001
