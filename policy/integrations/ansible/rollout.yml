# Rolls a lock or a bundle out, one host first. A batch with a failure ends the rollout.
#   ansible-playbook -i hosts rollout.yml -e mlstack_source=$PWD/pylock.toml
- name: Roll an mlstack stack out
  hosts: "{{ mlstack_hosts | default('all') }}"
  serial: "{{ mlstack_batches | default([1, '25%']) }}"
  max_fail_percentage: 0
  gather_facts: false
  roles:
    - mlstack_stack
