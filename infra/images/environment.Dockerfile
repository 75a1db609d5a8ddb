# One environment. FOLDER holds its code and any requirements.txt. Its openenv.yaml is there or in its package.
FROM python:3.12-slim
ENV PYTHONPATH=/app PIP_CONSTRAINT=/app/constraints.txt PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /app
COPY constraints.txt libs/envhost/requirements.txt ./
RUN pip install -r requirements.txt

ARG FOLDER
# A pattern may match nothing if another source does. The file from above is then still there, and adds nothing.
COPY constraints.txt $FOLDER/requirements.tx[t] ./
RUN pip install -r requirements.txt
CMD ["python", "-m", "envhost.server", "environment", "--listen", "0.0.0.0:7000"]

COPY libs/envhost/envhost envhost
COPY $FOLDER environment
RUN chmod -R a+rX . && python -m compileall -q .
USER 10001:10001
