"""An account in moto and a cluster in memory, to which a test adds only what it is about."""

import json

from kubeguides.karpenter import check, discover
from kubeguides.karpenter.model import events, permissions, roles
from kubeguides.karpenter.model.charts import crds
from kubeguides.karpenter.model.target import DISCOVERY_TAG, Target
from kubeguides.karpenter.model.versions import DEFAULT
from kubeguides.kube import Files
from kubeguides.lab.karpenter.account import bare_cluster

NODE_POLICIES = [policy.name for policy in roles.NODE_POLICIES]
HELM_OWNED = {
    "labels": {"app.kubernetes.io/managed-by": "Helm"},
    "annotations": {"meta.helm.sh/release-name": "c", "meta.helm.sh/release-namespace": "c"},
}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Kube(Files):
    """Objects in memory that answer as a live cluster does."""

    context = "test"

    def get(self, kind, name, *, namespace=None):
        found = self.raw(kind, namespace=namespace)
        return next((each for each in found if each["metadata"]["name"] == name), None)


def allow(action, resource="*", **more):
    return {"Effect": "Allow", "Action": action, "Resource": resource, **more}


def troubles(findings):
    """The findings that spoil a result or warn."""
    return [each for each in findings if each.status != "ok" and each.required]


class World:
    def __init__(self, aws, name="demo", **settings):
        self.aws = aws
        self.ec2, self.eks, self.iam, self.sqs, self.events = map(
            aws.client, ("ec2", "eks", "iam", "sqs", "events")
        )
        self.bare = bare_cluster(aws, name, **settings)
        self.target = Target.from_arn(self.bare.arn)
        self.objects = {}

    def setup(self, **options):
        kube = Kube(self.objects.values())
        kube.server = self.eks.describe_cluster(name=self.target.name)["cluster"]["endpoint"]
        return discover(self.target.name, **{"aws": self.aws, "kube": kube} | options)

    def check(self, *requirements, **options):
        return check(self.setup(**options), *requirements)

    def troubles(self, *requirements, **options):
        return troubles(self.check(*requirements, **options))

    def expect(self, requirement, status, anchor, *words, **options):
        """Assert that the requirement has just one trouble, and that it says these words."""
        found = self.troubles(requirement, **options)
        assert [(each.status, each.id) for each in found] == [(status, f"karpenter.{anchor}")], (
            found
        )
        for word in words:
            assert word in f"{found[0].subject}: {found[0].message}. {found[0].fix}"
        return found[0]

    def tag(self, *ids, key=DISCOVERY_TAG, value=None):
        ids = ids or [*self.bare.private_subnets, self.bare.security_group]
        tags = [{"Key": key, "Value": value or self.target.name}]
        self.ec2.create_tags(Resources=list(ids), Tags=tags)

    def group(self, name, vpc=None):
        made = self.ec2.create_security_group(
            GroupName=name, Description=name, VpcId=vpc or self.bare.vpc
        )
        return made["GroupId"]

    def open(self, group, source, port, protocol="tcp"):
        rule = {"IpProtocol": protocol, "FromPort": port, "ToPort": port}
        rule["UserIdGroupPairs"] = [{"GroupId": source}]
        self.ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[rule])

    def role(self, name, trust, **more):
        made = self.iam.create_role(
            RoleName=name, AssumeRolePolicyDocument=json.dumps(trust), **more
        )
        return made["Role"]["Arn"]

    def node_role(self, name="nodes", policies=NODE_POLICIES, **more):
        arn = self.role(name, roles.node_trust(self.target), **more)
        for policy in policies:
            self.iam.attach_role_policy(
                RoleName=name, PolicyArn=self.target.managed_policy_arn(policy)
            )
        return arn

    def statements(self, *, node_roles=None, queue="events", version=DEFAULT):
        node_roles = node_roles or [self.target.iam_arn("role/nodes")]
        return {
            each.sid: permissions.statement(each, self.target, node_roles=node_roles, queue=queue)
            for each in permissions.permissions(version)
        }

    def grant(self, *statements, role="controller", name="inline"):
        document = json.dumps(permissions.document(*statements))
        self.iam.put_role_policy(RoleName=role, PolicyName=name, PolicyDocument=document)

    def managed(self, name, document):
        made = self.iam.create_policy(PolicyName=name, PolicyDocument=json.dumps(document))
        return made["Policy"]["Arn"]

    def pod_identity(self, name="controller", *, agent=True, association=(), **more):
        arn = self.role(
            name, roles.pod_identity_trust(self.target, "kube-system", "karpenter"), **more
        )
        self.eks.create_pod_identity_association(
            clusterName=self.target.name,
            namespace="kube-system",
            serviceAccount="karpenter",
            roleArn=arn,
            **dict(association),
        )
        if agent:
            self.eks.create_addon(clusterName=self.target.name, addonName=roles.POD_IDENTITY_AGENT)
        return arn

    def irsa(self, name="controller", *, namespace="kube-system", trust=None, annotate=True):
        issuer = self.bare.issuer
        self.iam.create_open_id_connect_provider(
            Url=f"https://{issuer}", ClientIDList=[roles.IRSA_AUDIENCE], ThumbprintList=["a" * 40]
        )
        arn = self.role(
            name, trust or roles.irsa_trust(self.target, issuer, namespace, "karpenter")
        )
        if annotate:
            self.account("karpenter", namespace, arn)
        return arn

    def account(self, name, namespace, role_arn):
        annotations = {roles.IRSA_ANNOTATION: role_arn}
        self.add("v1", "ServiceAccount", name, namespace, meta={"annotations": annotations})

    def queue(self, name="events", *, kinds=events.EVENTS, **attributes):
        arn = self.target.queue_arn(name)
        attributes = {"Policy": json.dumps(events.queue_policy(arn))} | attributes
        self.sqs.create_queue(QueueName=name, Attributes={k: v for k, v in attributes.items() if v})
        for event in kinds:
            self.rule(event.name, event.pattern, name)

    def rule(self, name, pattern, queue="events", **target):
        self.events.put_rule(Name=name, EventPattern=json.dumps(pattern))
        targets = [{"Id": "queue", "Arn": self.target.queue_arn(queue), **target}]
        self.events.put_targets(Rule=name, Targets=targets)

    def spot_role(self):
        self.iam.create_service_linked_role(AWSServiceName=roles.SPOT_SERVICE)

    def access_entry(self, arn, kind="EC2_LINUX"):
        self.eks.create_access_entry(clusterName=self.target.name, principalArn=arn, type=kind)

    def aws_auth(self, *items):
        self.add("v1", "ConfigMap", "aws-auth", "kube-system", data={"mapRoles": json.dumps(items)})

    def add(self, api, kind, name, namespace=None, *, meta=(), **body):
        metadata = {"name": name, "namespace": namespace, **dict(meta)}
        made = {"apiVersion": api, "kind": kind, "metadata": metadata, **body}
        self.objects[kind, namespace, name] = made
        return made

    def node(self, name, cpu="2", **labels):
        status = {"allocatable": {"cpu": cpu}}
        self.add("v1", "Node", name, meta={"labels": labels}, status=status)

    def crds(self, version=DEFAULT, meta=HELM_OWNED, only=None):
        for crd in crds(version)[:only]:
            schema = {"enum": [word for since, word in crd.marks if since <= version]}
            spec = {"versions": [{"name": crd.version, "schema": schema}]}
            kind = "CustomResourceDefinition"
            self.add("apiextensions.k8s.io/v1", kind, crd.name, meta=meta, spec=spec)

    def install(self, version=DEFAULT, *, namespace="kube-system", ready=2, pod=(), **settings):
        settings = {"CLUSTER_NAME": self.target.name} | settings
        labels = {"app.kubernetes.io/name": "karpenter"}
        outside = {"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"}
        container = {
            "name": "controller",
            "image": f"public.ecr.aws/karpenter/controller:{version}@sha256:00",
            "env": [{"name": name, "value": value} for name, value in settings.items()],
            "resources": {"requests": {"cpu": "1"}},
        }
        affinity = {
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [outside]}]}},
            "podAntiAffinity": {REQUIRED: [{"topologyKey": "kubernetes.io/hostname"}]},
        }
        spec = {"serviceAccountName": "karpenter", "containers": [container], "affinity": affinity}
        return self.deployment("karpenter", namespace, labels, ready, spec | dict(pod))

    def deployment(self, name, namespace, labels, ready, pod=()):
        spec = {"replicas": 2, "template": {"metadata": {"labels": labels}, "spec": dict(pod)}}
        body = {"spec": spec, "status": {"readyReplicas": ready}}
        return self.add("apps/v1", "Deployment", name, namespace, meta={"labels": labels}, **body)

    def node_class(self, *, capacity=("spot", "on-demand"), conditions=(), **spec):
        tagged = [{"tags": {DISCOVERY_TAG: self.target.name}}]
        spec = {
            "role": None if "instanceProfile" in spec else "nodes",
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": tagged,
            "securityGroupSelectorTerms": tagged,
        } | spec
        status = {"conditions": list(conditions)}
        self.add("karpenter.k8s.aws/v1", "EC2NodeClass", "default", spec=spec, status=status)
        wanted = {"key": "karpenter.sh/capacity-type", "operator": "In", "values": list(capacity)}
        claim = {"nodeClassRef": {"name": "default"}, "requirements": [wanted]}
        self.add("karpenter.sh/v1", "NodePool", "general", spec={"template": {"spec": claim}})

    def running(self, statements=None, **settings):
        """A controller with its role and permissions, and an EC2NodeClass."""
        self.pod_identity()
        self.grant(*(statements or self.statements()).values())
        self.install(**settings)
        self.node_class()

    def healthy(self):
        """Everything, with the controller's permissions in six managed policies as upstream has."""
        self.tag()
        self.access_entry(self.node_role())
        self.pod_identity()
        statements = self.statements()
        for group in dict.fromkeys(each.group for each in permissions.PERMISSIONS):
            part = [statements[p.sid] for p in permissions.permissions(DEFAULT) if p.group == group]
            arn = self.managed(group, permissions.document(*part))
            self.iam.attach_role_policy(RoleName="controller", PolicyArn=arn)
        self.queue()
        self.spot_role()
        self.crds()
        self.install(INTERRUPTION_QUEUE="events")
        self.node_class()
        return self
