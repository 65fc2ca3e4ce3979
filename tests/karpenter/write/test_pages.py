"""What the pages show is what the tested exports hold."""

import re

import pytest
import yaml

from kubeguides.guides.macros import karpenter
from kubeguides.guides.macros.karpenter.recipes import example_changes
from kubeguides.karpenter.model.permissions import PERMISSIONS
from kubeguides.karpenter.plan import PLANNED

pytestmark = pytest.mark.xdist_group("karpenter-write")


@pytest.mark.parametrize("identity", ["pod-identity", "irsa"])
def test_the_tabs_are_the_plan_for_a_bare_cluster(eks, identity):
    bare = eks.bare
    shown = example_changes(
        irsa=identity == "irsa",
        issuer=bare.issuer,
        subnets=bare.private_subnets,
        group=bare.security_group,
    )
    assert [(c.key, c.action, c.parameters) for part in shown.values() for c in part] == [
        (c.key, c.action, c.parameters) for c in eks.plan(identity=identity).changes
    ]


def test_the_cloudformation_tabs_add_up_to_the_exported_template(eks):
    sections = [["node-role"], ["controller-role", "permissions"], ["queue", "rules"]]
    shown = {}
    for parts in [*sections, ["spot-role"], ["node-access"]]:
        shown |= yaml.safe_load(karpenter.tabs(*parts)[2].code.strip("`").removeprefix("yaml"))[
            "Resources"
        ]
    assert set(shown) == set(yaml.safe_load(eks.export("cloudformation").text)["Resources"])


def test_the_tables_name_every_action_once():
    tables = karpenter.permission_table() + karpenter.permission_table(optional=True)
    actions = [action for each in PERMISSIONS for action in each.actions]
    assert sorted(re.findall(r"`([\w-]+:[A-Z]\w+)`", tables)) == sorted(actions)


def test_the_help_of_only_names_every_requirement():
    from kubeguides.cli.karpenter_write import Only

    assert all(name in Only.__metadata__[0].help for name in PLANNED)
