# From the root of the repository: docker build -f deploy/Dockerfile -t dueprocess:0.1.0 .
FROM python:3.11.14-slim-bookworm AS base

FROM base AS build
RUN python -m venv /opt/dueprocess
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip \
    /opt/dueprocess/bin/pip install --constraint constraints.txt '.[server]'

FROM base
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp --shell /usr/sbin/nologin dueprocess \
    && install --directory --owner dueprocess --group dueprocess --mode 0700 /data
COPY --from=build /opt/dueprocess /opt/dueprocess
# /data holds the embedded stream and store. With Kafka and ClickHouse, nothing is written there.
ENV PATH=/opt/dueprocess/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    DUEPROCESS_HOST=0.0.0.0 \
    DUEPROCESS_DATA=/data
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 4317 4318
ENTRYPOINT ["dueprocess"]
CMD ["up"]
