<?xml version="1.0" encoding="UTF-8"?>
<!--
  A publisher's default shared-memory segment, 512 kB, is smaller than one camera image, so frames
  are lost or late. The launch files use this profile unless FASTRTPS_DEFAULT_PROFILES_FILE is
  already set. Point that variable here for the camera drivers too.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="ego_pose" is_default_profile="true">
    <rtps>
      <!-- A node that misses another's first announcements would wait 3 s for the next. -->
      <builtin>
        <discovery_config>
          <leaseAnnouncement>
            <sec>0</sec>
            <nanosec>500000000</nanosec>
          </leaseAnnouncement>
        </discovery_config>
      </builtin>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
      <!-- The built-in transports stay, so that ROS still decides which hosts are reached. -->
      <useBuiltinTransports>true</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
