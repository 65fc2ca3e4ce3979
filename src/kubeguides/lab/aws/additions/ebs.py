"""EC2: the region's default key for EBS volumes."""

from typing import Any
from wsgiref.types import WSGIApplication

from moto.core.responses import ActionResult
from moto.ec2.responses.settings import Settings


def extend(app: WSGIApplication) -> WSGIApplication:
    Settings.get_ebs_default_kms_key_id = _default_key
    return app


def _default_key(response: Any) -> Any:
    chosen = getattr(response.ec2_backend, "default_kms_key_id", None)
    return ActionResult({"KmsKeyId": chosen or "alias/aws/ebs"})
