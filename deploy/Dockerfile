# `make image` lays out the context: the static binary, and an empty folder.
FROM scratch
COPY perdure /usr/bin/perdure
# A new volume takes its owner from the folder that it covers.
COPY --chown=65532:65532 empty /data
COPY --chown=65532:65532 empty /tmp

USER 65532:65532
ENV PERDURE_DATA_DIR=/data PERDURE_LISTEN=0.0.0.0:8080
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=2s --timeout=3s --retries=5 --start-period=60s CMD ["perdure", "health"]
ENTRYPOINT ["perdure"]
CMD ["serve"]
