# Written by Linewarden. Settings go in params.yaml.
{format: 1}
