"""What Karpenter needs, release by release, as data. The check, the plan and the pages read it."""
