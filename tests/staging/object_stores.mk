.PHONY: object-stores large-copies

object-stores: .venv/bin/rclone .tools/s3/bin/minio

# The version that the trainer images have, in the place where the test cluster's pods find it.
.venv/bin/rclone: | install
	sh tests/unpack-debian.sh .tools/rclone rclone
	cp .tools/rclone/usr/bin/rclone $@

.tools/s3/bin/minio: | cluster-tools
	$(CONDA) --prefix $(CURDIR)/.tools/s3 minio-server

every-test test-real bench: object-stores

large-copies: cluster-tools object-stores
	pytest tests/staging/large_copies.py
