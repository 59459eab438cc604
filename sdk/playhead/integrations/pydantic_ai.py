def install(patches, module):
    pass
