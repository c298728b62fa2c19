.PHONY: images push check-images

IMAGES ?= operator trainer trainer-gpu
ENGINE ?= $(firstword $(foreach name,docker podman buildah,$(if $(shell command -v $(name)),$(name))))
REGISTRY ?= localhost

# The variants of the GPU image: Paddle's version, its CUDA line, and its index unless that is PyPI.
GPU = ampere
paddle_index = https://www.paddlepaddle.org.cn/packages/stable
gpu_ampere = 2.6.2 11.8
gpu_hopper = 3.0.0 12.6 $(paddle_index)/cu126/
gpu_blackwell = 3.3.1 13.0 $(paddle_index)/cu130/
variant = $(or $(gpu_$(GPU)),$(error GPU must be ampere, hopper or blackwell))
PADDLE_VERSION = $(word 1,$(variant))
CUDA_VERSION = $(word 2,$(variant))
PADDLE_INDEX = $(word 3,$(variant))

image-trainer-gpu: arguments = $(foreach name,PADDLE_VERSION CUDA_VERSION PADDLE_INDEX,--build-arg $(name)=$($(name)))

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
	BUILDAH_LAYERS=true $(engine) build -f $< -t $(call image,$*) $(if $(BASE),--build-arg BASE=$(BASE)) $(arguments) $(BUILD_FLAGS) .

push-%: image-%
	$(engine) push $(call image,$*)

check-images: install
	images/check.sh $(IMAGES)
