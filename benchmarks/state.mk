# torchft 0.2.0 does not import with later versions of OpenTelemetry.
.tools/recovery-peers/installed:
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet torch==2.13.0 numpy dlrover==0.6.1 grpcio protobuf kubernetes torchft==0.2.0 \
		nvidia-resiliency-ext==0.4.1 'opentelemetry-sdk==1.39.*' 'opentelemetry-exporter-otlp-proto-http==1.39.*'
	touch $@

bench: .tools/recovery-peers/installed .tools/paddlenlp/installed
