from kubeguides.karpenter import apply_plan, discover, make_plan

setup = discover("demo")
plan = make_plan(setup, "spot-role")
print(plan)
apply_plan(setup, plan)  # Leave this out to see the plan only.
