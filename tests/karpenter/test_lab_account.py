"""The calls that the lab adds to moto, through boto3."""

import json

import pytest
from botocore.exceptions import ClientError

from kubeguides.lab.karpenter.account import bare_cluster


def policy(size):
    statement = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::"}
    document = {"Version": "2012-10-17", "Statement": [statement]}
    statement["Resource"] += "x" * (size - len(json.dumps(document, separators=(",", ":"))))
    return json.dumps(document, indent=2)


def test_a_cluster_has_its_own_network_issuer_and_mode(aws, demo):
    other = bare_cluster(aws, "other", mode="CONFIG_MAP", computeConfig={"enabled": True})
    cluster = aws.client("eks").describe_cluster(name="other")["cluster"]
    assert cluster["accessConfig"] == {"authenticationMode": "CONFIG_MAP"}
    assert cluster["computeConfig"] == {"enabled": True}
    assert other.issuer != demo.issuer
    found = aws.client("ec2").describe_security_groups(GroupIds=[other.security_group])
    [group] = found["SecurityGroups"]
    assert group["VpcId"] == cluster["resourcesVpcConfig"]["vpcId"] == other.vpc
    assert group["IpPermissions"][0]["UserIdGroupPairs"][0]["GroupId"] == other.security_group


def test_the_authentication_mode_gates_access_entries_and_moves_one_way(aws):
    eks = aws.client("eks")
    role = bare_cluster(aws, mode="CONFIG_MAP").host_role
    entry = {"clusterName": "demo", "principalArn": role}
    with pytest.raises(ClientError, match="InvalidRequestException"):
        eks.create_access_entry(**entry)
    eks.update_cluster_config(
        name="demo", accessConfig={"authenticationMode": "API_AND_CONFIG_MAP"}
    )
    with pytest.raises(ClientError, match="Unsupported"):
        eks.update_cluster_config(name="demo", accessConfig={"authenticationMode": "CONFIG_MAP"})
    eks.create_access_entry(**entry)
    assert eks.describe_access_entry(**entry)["accessEntry"]["type"] == "STANDARD"
    with pytest.raises(eks.exceptions.ResourceInUseException):
        eks.create_access_entry(**entry, type="EC2_LINUX")
    eks.delete_access_entry(**entry)
    with pytest.raises(eks.exceptions.ResourceNotFoundException):
        eks.describe_access_entry(**entry)


def test_a_service_account_has_one_association(aws, demo):
    eks = aws.client("eks")
    account = {"clusterName": "demo", "namespace": "a", "serviceAccount": "b"}
    with pytest.raises(eks.exceptions.InvalidParameterException):
        eks.create_pod_identity_association(**account, roleArn=demo.host_role + "-not")
    eks.create_pod_identity_association(**account, roleArn=demo.host_role)
    with pytest.raises(eks.exceptions.ResourceInUseException):
        eks.create_pod_identity_association(**account, roleArn=demo.host_role)
    assert not eks.list_pod_identity_associations(clusterName="demo", namespace="c")["associations"]
    [summary] = eks.list_pod_identity_associations(**account)["associations"]
    assert "roleArn" not in summary
    whole = eks.describe_pod_identity_association(
        clusterName="demo", associationId=summary["associationId"]
    )
    assert whole["association"]["roleArn"] == demo.host_role


def test_add_ons_are_kept(aws, demo):
    eks = aws.client("eks")
    eks.create_addon(clusterName="demo", addonName="coredns")
    assert eks.list_addons(clusterName="demo")["addons"] == ["coredns"]
    addon = eks.describe_addon(clusterName="demo", addonName="coredns")["addon"]
    assert addon["status"] == "ACTIVE"


def test_iam_keeps_its_limits(aws, demo):
    iam = aws.client("iam")
    iam.create_policy(PolicyName="fits", PolicyDocument=policy(6144))
    with pytest.raises(ClientError, match="Cannot exceed quota for PolicySize: 6144"):
        iam.create_policy(PolicyName="large", PolicyDocument=policy(6145))
    iam.put_role_policy(RoleName="demo-cluster", PolicyName="a", PolicyDocument=policy(6000))
    with pytest.raises(ClientError, match="10240"):
        iam.put_role_policy(RoleName="demo-cluster", PolicyName="b", PolicyDocument=policy(4241))
    with pytest.raises(ClientError, match="less than or equal to 64"):
        iam.create_role(RoleName="x" * 65, AssumeRolePolicyDocument="{}")


def test_the_spot_role_has_its_real_name_and_is_made_once(aws):
    iam = aws.client("iam")
    made = iam.create_service_linked_role(AWSServiceName="spot.amazonaws.com")
    assert made["Role"]["RoleName"] == "AWSServiceRoleForEC2Spot"
    with pytest.raises(iam.exceptions.InvalidInputException):
        iam.create_service_linked_role(AWSServiceName="spot.amazonaws.com")


def test_the_default_ebs_key_can_be_read(aws):
    ec2 = aws.client("ec2")
    assert ec2.get_ebs_default_kms_key_id()["KmsKeyId"] == "alias/aws/ebs"
    key = aws.client("kms").create_key()["KeyMetadata"]["Arn"]
    ec2.modify_ebs_default_kms_key_id(KmsKeyId=key)
    assert ec2.get_ebs_default_kms_key_id()["KmsKeyId"] == key


def test_ssm_names_the_images_that_exist(aws):
    ssm = aws.client("ssm")
    path = "/aws/service/eks/optimized-ami/1.34/{}/recommended/image_id"
    found = ssm.get_parameter(Name=path.format("amazon-linux-2023/arm64/standard"))
    assert found["Parameter"]["Value"].startswith("ami-")
    with pytest.raises(ssm.exceptions.ParameterNotFound):
        ssm.get_parameter(Name=path.format("amazon-linux-2"))


@pytest.mark.parametrize(
    ("region", "partition"), [("cn-northwest-1", "aws-cn"), ("us-gov-west-1", "aws-us-gov")]
)
def test_a_cluster_can_be_in_any_partition(aws_in, region, partition):
    cluster = bare_cluster(aws_in(region), "x" * 100, fargate=True)
    assert cluster.arn.startswith(f"arn:{partition}:eks:{region}:")


def test_only_an_enabled_rule_delivers_and_the_event_arrives_whole(aws):
    sqs, events = aws.client("sqs"), aws.client("events")
    url = sqs.create_queue(QueueName="q")["QueueUrl"]
    for state in ("ENABLED", "DISABLED"):
        events.put_rule(Name=state, State=state, EventPattern='{"source": ["aws.ec2"]}')
        target = {"Id": "1", "Arn": "arn:aws:sqs:us-west-2:123456789012:q"}
        events.put_targets(Rule=state, Targets=[target])
    events.put_events(Entries=[{"Source": "aws.ec2", "DetailType": "x", "Detail": '{"a": 1}'}])
    [message] = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10)["Messages"]
    assert json.loads(message["Body"])["detail"] == {"a": 1}
