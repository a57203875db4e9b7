# A lock or a bundle from `mlstack export`, on the control machine.
mlstack_source: ""
mlstack_stack: default
mlstack_program: mlstack
# Such as MLSTACK_SOCKET.
mlstack_environment: {}
# Where a host keeps its copy, so that a second run sends nothing.
mlstack_folder: ~/.cache/mlstack-rollout
# A host with another verdict is left alone before the change, and rolled back after it.
mlstack_verdicts: [pass, warn]
# Whether checks that could not reach a GPU will do.
mlstack_accept_unverified: false
