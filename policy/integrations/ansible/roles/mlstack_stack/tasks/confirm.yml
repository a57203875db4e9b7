- name: Confirm the active generation
  vars:
    mlstack_generation: "{{ (mlstack_import.stdout | from_json).generation }}"
    mlstack_goes_back: "{{ mlstack_import is changed and 'parent' in mlstack_generation }}"
  block:
    - name: Run the checks in the active generation
      ansible.builtin.command:
        argv: ["{{ mlstack_program }}", verify, --stack, "{{ mlstack_stack }}"]
      register: mlstack_verify
      changed_when: false
      failed_when: mlstack_verify.rc not in ([0, 2] if mlstack_accept_unverified | bool else [0])

    - name: Judge the GPUs after the change
      ansible.builtin.import_tasks: health.yml
  rescue:
    - name: Roll back
      when: mlstack_goes_back | bool
      ansible.builtin.command:
        argv:
          - "{{ mlstack_program }}"
          - rollback
          - --stack
          - "{{ mlstack_stack }}"
          - "{{ mlstack_generation.parent | string }}"
      changed_when: true

    - name: Fail the host
      ansible.builtin.fail:
        msg: >-
          {{ 'rolled back to generation ' ~ mlstack_generation.parent
          if mlstack_goes_back | bool else 'there is nothing to roll back' }}:
          {{ ansible_failed_result.stderr | default(ansible_failed_result.msg, true) }}
