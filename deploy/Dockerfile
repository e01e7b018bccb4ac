# From the repository's root:
#   docker build -f deploy/Dockerfile -t landloom .                              schedulers, workers and jobs
#   docker build -f deploy/Dockerfile -t landloom-notebook --target notebook .   the same, with JupyterLab for a hub
FROM python:3.11-slim-bookworm AS libraries
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1
# rasterio's wheel needs libexpat. tini passes signals on, and collects the processes that dask restarts.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libexpat1 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 jovyan
COPY deploy/requirements.txt /tmp/
RUN pip install --no-deps --requirement /tmp/requirements.txt

FROM libraries AS engine
COPY pyproject.toml README.md LICENSE /tmp/landloom/
COPY engine /tmp/landloom/engine
COPY catalogs /tmp/landloom/catalogs
RUN pip install --no-deps /tmp/landloom && pip check && rm -rf /tmp/landloom
WORKDIR /home/jovyan
ENTRYPOINT ["tini", "--"]

FROM engine AS notebook
COPY deploy/hub/requirements.txt /tmp/
RUN pip install --no-deps --requirement /tmp/requirements.txt && pip check
USER 1000
CMD ["jupyterhub-singleuser"]

FROM engine AS worker
USER 1000
CMD ["landloom", "--help"]
