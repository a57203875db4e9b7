- name: Require a source
  ansible.builtin.assert:
    that: mlstack_source | length > 0
    fail_msg: set mlstack_source to a file that `mlstack export` wrote
    quiet: true

- name: Bring the stack to the lock
  environment: "{{ mlstack_environment }}"
  block:
    - name: Judge the GPUs before the change
      ansible.builtin.import_tasks: health.yml

    # Check mode needs the file too, to show the plan.
    - name: Make the folder for the copy
      ansible.builtin.file:
        path: "{{ mlstack_folder }}"
        state: directory
        mode: "0700"
      check_mode: false
      changed_when: false

    - name: Copy the lock or the bundle
      ansible.builtin.copy:
        src: "{{ mlstack_source }}"
        dest: "{{ mlstack_folder }}/{{ mlstack_stack }}"
        mode: "0600"
      register: mlstack_copy
      check_mode: false
      changed_when: false

    # An import that fails, or whose checks do, changes nothing.
    - name: Import it
      ansible.builtin.command:
        argv: >-
          {{ [mlstack_program, 'import', '--json', '--stack', mlstack_stack, mlstack_copy.dest,
              '--dry-run' if ansible_check_mode else '--yes'] }}
      register: mlstack_import
      check_mode: false
      changed_when: mlstack_import.rc == 0 and 'plan' in mlstack_import.stdout | from_json

    # Also when nothing changed: an earlier run may have stopped before this.
    - name: Keep the generation only if the host is well with it
      when: not ansible_check_mode
      ansible.builtin.include_tasks: confirm.yml
