argument_specs:
  main:
    short_description: Make a stack what a lock or a bundle says, or leave it as it was
    options:
      mlstack_source: {type: str, required: true}
      mlstack_stack: {type: str}
      mlstack_program: {type: str}
      mlstack_environment: {type: dict}
      mlstack_folder: {type: str}
      mlstack_verdicts: {type: list, elements: str, choices: [pass, warn, fail, unknown]}
      mlstack_accept_unverified: {type: bool}
