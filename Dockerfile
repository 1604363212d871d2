FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/gridledger \
 && /opt/gridledger/bin/pip install --no-cache-dir -c requirements.lock '.[postgres,xlsx,parquet,math,hf,pandas]'

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home gridledger \
 && install -d -o gridledger -m 700 /var/spool/gridledger
COPY --from=build /opt/gridledger /opt/gridledger
ENV PATH=/opt/gridledger/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /grids
ENTRYPOINT ["gridledger"]
CMD ["--help"]
