from kubeguides.karpenter import apply_plan, discover, make_plan

setup = discover("demo")
plan = make_plan(setup, "node-access")
apply_plan(setup, plan)
print(plan)
