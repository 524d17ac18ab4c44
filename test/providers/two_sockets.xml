<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0xf" complete_cpuset="0xf" allowed_cpuset="0xf" nodeset="0xf" complete_nodeset="0xf" allowed_nodeset="0xf" gp_index="1">
    <object type="Package" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x5" complete_nodeset="0x5" gp_index="10">
      <object type="NUMANode" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1" gp_index="20" local_memory="68719476736"/>
      <object type="NUMANode" os_index="2" cpuset="0x3" complete_cpuset="0x3" nodeset="0x4" complete_nodeset="0x4" gp_index="22" local_memory="17179869184"/>
      <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x5" complete_nodeset="0x5" gp_index="30"/>
      <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x5" complete_nodeset="0x5" gp_index="31"/>
      <object type="PCIDev" gp_index="40" pci_busid="0000:20:00.0" pci_type="0302 [10de:2330] [0000:0000] a1" pci_link_speed="0.0"/>
    </object>
    <object type="Package" os_index="1" cpuset="0xc" complete_cpuset="0xc" nodeset="0xa" complete_nodeset="0xa" gp_index="11">
      <object type="NUMANode" os_index="1" cpuset="0xc" complete_cpuset="0xc" nodeset="0x2" complete_nodeset="0x2" gp_index="21" local_memory="103079215104"/>
      <object type="NUMANode" os_index="3" cpuset="0xc" complete_cpuset="0xc" nodeset="0x8" complete_nodeset="0x8" gp_index="23" local_memory="17179869184"/>
      <object type="PU" os_index="2" cpuset="0x4" complete_cpuset="0x4" nodeset="0xa" complete_nodeset="0xa" gp_index="32"/>
      <object type="PU" os_index="3" cpuset="0x8" complete_cpuset="0x8" nodeset="0xa" complete_nodeset="0xa" gp_index="33"/>
      <object type="PCIDev" gp_index="41" pci_busid="0000:10:00.0" pci_type="0302 [10de:2330] [0000:0000] a1" pci_link_speed="0.0"/>
    </object>
  </object>
  <memattr name="Bandwidth" flags="5">
    <memattr_value target_obj_type="NUMANode" target_obj_gp_index="20" value="100000" initiator_cpuset="0x3"/>
    <memattr_value target_obj_type="NUMANode" target_obj_gp_index="21" value="100000" initiator_cpuset="0xc"/>
    <memattr_value target_obj_type="NUMANode" target_obj_gp_index="22" value="600000" initiator_cpuset="0x3"/>
    <memattr_value target_obj_type="NUMANode" target_obj_gp_index="23" value="600000" initiator_cpuset="0xc"/>
  </memattr>
  <memattr name="Latency" flags="6">
    <memattr_value target_obj_type="NUMANode" target_obj_gp_index="20" value="90" initiator_cpuset="0x3"/>
    <memattr_value target_obj_type="NUMANode" target_obj_gp_index="21" value="90" initiator_cpuset="0xc"/>
    <memattr_value target_obj_type="NUMANode" target_obj_gp_index="22" value="130" initiator_cpuset="0x3"/>
    <memattr_value target_obj_type="NUMANode" target_obj_gp_index="23" value="130" initiator_cpuset="0xc"/>
  </memattr>
</topology>
