.PHONY: images push check-images

IMAGES ?= operator trainer trainer-gpu
ENGINE ?= $(firstword $(foreach name,docker podman buildah,$(if $(shell command -v $(name)),$(name))))
REGISTRY ?= localhost

engine = $(or $(ENGINE),$(error Building images needs docker, podman or buildah))
image = $(REGISTRY)/paddlecrew-$(1):$(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)

# Said before the build, which takes minutes. An engine would read a bare word as an account on a public hub.
ifneq ($(filter push,$(MAKECMDGOALS)),)
registry_host := $(firstword $(subst /, ,$(REGISTRY)))
ifeq ($(findstring .,$(registry_host))$(findstring :,$(registry_host)),)
$(error Name the registry's host, as in: make images push REGISTRY=example.com/team)
endif
endif

images: $(IMAGES:%=image-%)

push: $(IMAGES:%=push-%)

# Unlike the other two, buildah keeps no layers unless asked.
image-%: images/%.Containerfile
	BUILDAH_LAYERS=true $(engine) build -f $< -t $(call image,$*) $(if $(BASE),--build-arg BASE=$(BASE)) $(BUILD_FLAGS) .

push-%: image-%
	$(engine) push $(call image,$*)

check-images: install
	images/check.sh $(IMAGES)
