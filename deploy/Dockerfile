# Build from the repository's root: docker build -f deploy/Dockerfile -t stagewright .

FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/stagewright
COPY requirements.txt /source/
RUN /opt/stagewright/bin/pip install --no-cache-dir -r /source/requirements.txt
COPY . /source
RUN /opt/stagewright/bin/pip install --no-cache-dir --no-deps /source

FROM python:3.11-slim-bookworm
# git is for the Repository tool, and bubblewrap is the Shell tool's sandbox. Docker's default profile keeps
# bubblewrap from making namespaces, so that tool is refused unless compose.sandbox.yaml is added.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home stagewright \
    && install --directory --owner stagewright --mode 700 /data
COPY --from=build /opt/stagewright /opt/stagewright
ENV PATH=/opt/stagewright/bin:$PATH STAGEWRIGHT_HOME=/data PYTHONUNBUFFERED=1
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["stagewright"]
CMD ["up", "--host", "0.0.0.0"]
