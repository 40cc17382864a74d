# The workspace's Great Expectations project. Linewarden runs the suites in expectations/.
config_version: 4.0
config_variables_file_path: uncommitted/config_variables.yml
plugins_directory: plugins/
stores:
  expectations_store:
    class_name: ExpectationsStore
    store_backend:
      class_name: TupleFilesystemStoreBackend
      base_directory: expectations/
  validation_results_store:
    class_name: ValidationResultsStore
    store_backend:
      class_name: TupleFilesystemStoreBackend
      base_directory: uncommitted/validations/
  checkpoint_store:
    class_name: CheckpointStore
    store_backend:
      class_name: TupleFilesystemStoreBackend
      suppress_store_backend_id: true
      base_directory: checkpoints/
  validation_definition_store:
    class_name: ValidationDefinitionStore
    store_backend:
      class_name: TupleFilesystemStoreBackend
      base_directory: validation_definitions/
expectations_store_name: expectations_store
validation_results_store_name: validation_results_store
checkpoint_store_name: checkpoint_store
data_docs_sites:
  local_site:
    class_name: SiteBuilder
    show_how_to_buttons: false
    store_backend:
      class_name: TupleFilesystemStoreBackend
      base_directory: uncommitted/data_docs/local_site/
    # These views load nothing from other hosts.
    site_section_builders:
      expectations:
        view: {module_name: linewarden.review.data_docs, class_name: PageView}
      validations:
        view: {module_name: linewarden.review.data_docs, class_name: PageView}
    site_index_builder:
      class_name: DefaultSiteIndexBuilder
      view: {module_name: linewarden.review.data_docs, class_name: PageView}
analytics_enabled: false
data_context_id: 00000000-0000-4000-8000-000000000000
