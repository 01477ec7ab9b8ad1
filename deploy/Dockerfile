# Build from the repository's root: docker build -f deploy/Dockerfile -t driftd:0.3.0 .
FROM python:3.11.11-slim-bookworm

COPY pyproject.toml README.md constraints.txt /src/
COPY framework /src/framework
COPY plugins/driftd_plugins /src/plugins/driftd_plugins
RUN pip install --no-cache-dir -c /src/constraints.txt "/src[parquet,registry,serve]" \
    && rm -r /src \
    && useradd --uid 10001 --create-home driftd

USER 10001
WORKDIR /home/driftd
# Compiled code is cached for one kind of CPU, so compile for the kind that every host has.
ENV NUMBA_CACHE_DIR=/home/driftd/kernels NUMBA_CPU_NAME=generic DRIFTD_METRICS_HOST=0.0.0.0
COPY deploy/snapshot.sh ./
# A new volume takes its owner from the folder that it is mounted on.
RUN driftd compile && mkdir snapshots

EXPOSE 9464
ENTRYPOINT ["driftd"]
CMD ["--help"]
