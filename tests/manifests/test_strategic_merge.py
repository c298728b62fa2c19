import copy
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew.api.model import SpecError
from paddlecrew.manifests.strategic_merge import merge
from tests.manifests.test_pods import for_main, pod, variables

REPLACE = {"$patch": "replace"}
A, B, C = ({"name": name} for name in "abc")
BASE = {"imagePullSecrets": [A, B], "tolerations": [{"key": "a"}], "dnsConfig": {"searches": ["x", "y"], "options": []}}


@pytest.mark.parametrize(
    ("patch", "changed"),
    [
        ({"imagePullSecrets": [C, REPLACE]}, {"imagePullSecrets": [C]}),
        ({"imagePullSecrets": [REPLACE]}, {"imagePullSecrets": []}),
        ({"imagePullSecrets": [A, A | {"$patch": "delete"}]}, {"imagePullSecrets": [B, A]}),
        ({"tolerations": [REPLACE, {"key": "b"}]}, {"tolerations": [{"key": "b"}]}),
        ({"dnsConfig": REPLACE | {"options": []}}, {"dnsConfig": {"options": []}}),
        ({"dnsConfig": {"$patch": "delete", "options": []}}, {"dnsConfig": {}}),
        ({"dnsConfig": {"$retainKeys": ["options"]}}, {"dnsConfig": {"options": []}}),
        (
            {"dnsConfig": {"$deleteFromPrimitiveList/searches": ["x"]}},
            {"dnsConfig": {"searches": ["y"], "options": []}},
        ),
        ({"$setElementOrder/imagePullSecrets": [C, B, A], "imagePullSecrets": [C]}, {"imagePullSecrets": [C, B, A]}),
        ({"$setElementOrder/volumes": [A]}, {}),
    ],
)
def test_a_directive_is_obeyed_and_leaves_no_trace(patch, changed):
    assert merge(BASE, patch, "spec") == BASE | changed


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ({"dnsConfig": {"$patch": "remove"}}, "spec.dnsConfig.$patch: must be replace or delete"),
        ({"imagePullSecrets": [{"$patch": "delete"}]}, "spec.imagePullSecrets[0].name: is required"),
        (
            {"tolerations": [{"key": "a", "$patch": "delete"}]},
            "spec.tolerations[0]: tolerations is replaced as a whole",
        ),
        ({"$retainKeys": ["dnsConfig"], "hostname": "a"}, "spec.$retainKeys: must list hostname"),
        ({"$setElementOrder/imagePullSecrets": ["a"]}, "[0].name: is required"),
        ({"$replace": []}, "spec.$replace: unknown directive"),
    ],
)
def test_a_directive_that_cannot_be_obeyed_is_refused_by_field(patch, message):
    with pytest.raises(SpecError, match=re.escape(message)):
        merge(BASE, patch, "spec")


def test_replacing_a_list_drops_what_was_added_and_keeps_what_the_job_needs():
    job = {"volume": {}, "datasets": [{"claimName": "a", "mountPath": "/a"}]}
    added = for_main(env=[A], volumeMounts=[A | {"mountPath": "/b"}])["spec"]
    added = {"containers": [*added["containers"], B | {"image": "b"}], "volumes": [A]}
    (main,) = for_main(env=[REPLACE], volumeMounts=[REPLACE])["spec"]["containers"]
    emptied = {"containers": [REPLACE, main], "volumes": [REPLACE]}
    assert "a" in variables(pod(**job, template={"spec": added})["containers"][0])
    plain, replaced = pod(**job), pod(**job, template={"spec": added}, trainer={"template": {"spec": emptied}})
    assert (replaced["containers"], replaced["initContainers"]) == (plain["containers"], [])
    assert [each["name"] for each in replaced["volumes"]] == [each["name"] for each in plain["volumes"]]


KEYS = [
    "$patch",
    "$retainKeys",
    "$setElementOrder/imagePullSecrets",
    "$deleteFromPrimitiveList/searches",
    "name",
    *BASE,
]
PATCHES = st.recursive(
    st.sampled_from([None, 1, "a", "replace", "delete", REPLACE, A]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=200)
@given(st.dictionaries(st.sampled_from(KEYS), PATCHES, max_size=2))
def test_any_patch_is_merged_or_refused_and_changes_no_argument(patch):
    before = copy.deepcopy([BASE, patch])
    try:
        assert "$" not in json.dumps(merge(BASE, patch, "spec"))
    except SpecError as error:
        assert str(error).startswith("spec.")
    assert before == [BASE, patch]
