# Every .yaml file in this folder is a policy, and an edit takes effect without a restart (docs/policies.md).
# This one has no rules, so the built-in checks run alone. The folder may not be empty.
name: everyone
agents: ["*"]
