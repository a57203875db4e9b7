- name: Ask for the GPUs' health
  ansible.builtin.command:
    argv: ["{{ mlstack_program }}", health, --json]
  register: mlstack_health
  check_mode: false
  changed_when: false
  failed_when: false

- name: Require an accepted verdict
  vars:
    mlstack_report: "{{ mlstack_health.stdout | default('{}', true) | from_json }}"
  ansible.builtin.assert:
    that: mlstack_report.verdict | default('none') in mlstack_verdicts
    fail_msg: >-
      health is {{ mlstack_report.verdict | default('not to be had') }}:
      {{ mlstack_report.reason | default(mlstack_health.stderr | default(mlstack_health.msg), true) }}
    quiet: true
